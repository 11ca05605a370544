// One direction of one layer of an LSTM or a GRU. Its input, [steps, batch, gates * width], has
// already been through the layer's first product. Its result holds the state after each step: for
// an LSTM the output and then the cell, side by side.
#pragma once

#include "cpu/elementwise/elementwise.h"
#include "network/ops/products.h"

namespace paddle_ext::network::recurrent {

// One step, on some rows of the batch.
struct Cell {
  const cpu::PackedMatrix& weights;
  int64_t rows, width;
  cpu::Matrix gates;

  cpu::Matrix gate(int index) const { return gates.from(0, index * width); }
  void squash(Function::Kind kind, cpu::Matrix x, int parts = 1) const {
    cpu::apply({kind}, x, x, {rows, parts * width});
  }
  void combine(Operator op, cpu::Matrix a, cpu::Matrix b, cpu::Matrix out, int parts = 1) const {
    cpu::combine(op, a, b, out, {rows, parts * width});
  }
};

// The gates are input, forget, candidate and output.
struct Lstm {
  static constexpr int kGates = 4, kStates = 2;

  static void advance(const Cell& c, cpu::Matrix x, cpu::Matrix before, cpu::Matrix after) {
    const cpu::Matrix cell = after.from(0, c.width);
    cpu::multiply(before, c.rows, c.weights, c.weights.all_panels(), {c.gates, x, {}});
    c.squash(Function::kSigmoid, c.gate(0), 2);
    c.squash(Function::kTanh, c.gate(2));
    c.squash(Function::kSigmoid, c.gate(3));
    c.combine(Operator::kMultiply, c.gate(0), c.gate(2), c.gate(0));
    c.combine(Operator::kMultiply, c.gate(1), before.from(0, c.width), cell);
    c.combine(Operator::kAdd, c.gate(0), cell, cell);
    cpu::apply({Function::kTanh}, cell, after, {c.rows, c.width});
    c.combine(Operator::kMultiply, c.gate(3), after, after);
  }
};

// The gates are reset, update and candidate.
struct Gru {
  static constexpr int kGates = 3, kStates = 1;

  static void advance(const Cell& c, cpu::Matrix x, cpu::Matrix before, cpu::Matrix after) {
    cpu::multiply(before, c.rows, c.weights, c.weights.all_panels(), {c.gates, {}, {}});
    c.combine(Operator::kAdd, c.gates, x, c.gates, 2);
    c.squash(Function::kSigmoid, c.gates, 2);
    c.combine(Operator::kMultiply, c.gate(0), c.gate(2), c.gate(2));
    c.combine(Operator::kAdd, x.from(0, 2 * c.width), c.gate(2), c.gate(2));
    c.squash(Function::kTanh, c.gate(2));
    c.combine(Operator::kSubtract, before, c.gate(2), after);
    c.combine(Operator::kMultiply, after, c.gate(1), after);
    c.combine(Operator::kAdd, after, c.gate(2), after);
  }
};

inline std::shared_ptr<const void> pack(const Node& node, Packing& packing) {
  return products::linear::pack_as(node, packing, {});
}

template <class Kind>
Shapes shape(const Site& at) {
  const Dims &x = at.input(0), &weight = at.input(1), &state = at.input(3);
  require(x.size() == 3 && x[2] == weight[1] && weight[1] == Kind::kGates * weight[0] &&
              state == Dims{x[1], Kind::kStates * weight[0]},
          "an input of shape ", x, " does not go with a first state of shape ", state,
          " and weights of shape ", weight);
  return Dims{x[0]} + state;
}

template <class Kind>
Views plan(const Site& at, Layout& layout) {
  const View x = layout.as_rows(layout.input(0)), first = layout.as_rows(layout.input(3));
  const View out = layout.plain_result();
  const cpu::PackedMatrix& weights = at.node.packed_as<cpu::PackedMatrix>();
  const int64_t steps = out.dims[0], batch = out.dims[1];
  const double multiply_adds = double(x.count()) * weights.depth();
  const Step step = [=, &weights, y = *out.as_rows(),
                     is_reversed = at.node.integer("reversed")](const Buffers& buffers) {
    in_parallel(batch, multiply_adds, [&](Range rows) {
      const cpu::Scratch<float> gates(rows.size() * weights.columns());
      const Cell cell{weights, rows.size(), weights.depth(), {gates.data(), weights.columns()}};
      cpu::Matrix state = first.matrix(buffers).from(rows.begin, 0);
      constexpr double kCostOfAStep = 4000, kCostOfAGate = 50;  // besides the product, which polls
      for (int64_t i = 0; i < steps; ++i) {
        cpu::poll_interrupt(kCostOfAStep + kCostOfAGate * rows.size() * weights.columns());
        const int64_t row = (is_reversed ? steps - 1 - i : i) * batch + rows.begin;
        const cpu::Matrix next = y.matrix(buffers).from(row, 0);
        Kind::advance(cell, x.matrix(buffers).from(row, 0), std::exchange(state, next), next);
      }
    });
  };
  layout.add_step(step, {out, x, first}, multiply_adds);
  return out;
}

inline constexpr Op kOps[] = {
    {"lstm", "tcct>t", "reversed:b", shape<Lstm>, plan<Lstm>, pack},
    {"gru", "tcct>t", "reversed:b", shape<Gru>, plan<Gru>, pack},
};

}  // namespace paddle_ext::network::recurrent
