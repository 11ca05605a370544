// One direction of one layer of an LSTM or a GRU. Its input, [steps, batch, gates * width], has
// already been through the layer's first product. Its result holds the state after each step: for
// an LSTM the output and then the cell, side by side. A fifth input gives each sequence's length,
// past which its state stays as it is. Taggers end with a Viterbi search.
#pragma once

#include "cpu/elementwise/elementwise.h"
#include "cpu/logic/viterbi.h"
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

inline void check_lengths(const Site& at, size_t input, int64_t batch) {
  require(at.node.inputs.size() == input + 1 && at.input(input) == Dims{batch} &&
              at.graph.values[at.node.inputs[input]].type == Type::kInt64,
          "it needs an int64 length for each of ", batch, " sequences, got shape ",
          at.input(input));
}

template <class Kind>
Shapes shape(const Site& at) {
  const Dims &x = at.input(0), &weight = at.input(1), &state = at.input(3);
  require(x.size() == 3 && x[2] == weight[1] && weight[1] == Kind::kGates * weight[0] &&
              state == Dims{x[1], Kind::kStates * weight[0]},
          "an input of shape ", x, " does not go with a first state of shape ", state,
          " and weights of shape ", weight);
  if (at.node.inputs.size() > 4) check_lengths(at, 4, x[1]);
  return Dims{x[0]} + state;
}

template <class Kind>
Views plan(const Site& at, Layout& layout) {
  const View x = layout.as_rows(layout.input(0)), first = layout.as_rows(layout.input(3));
  const View lengths = at.node.inputs.size() > 4 ? layout.as_plain(layout.input(4)) : View{};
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
        const int64_t time = is_reversed ? steps - 1 - i : i, row = time * batch + rows.begin;
        const cpu::Matrix next = y.matrix(buffers).from(row, 0);
        Kind::advance(cell, x.matrix(buffers).from(row, 0), state, next);
        for (int64_t own = 0; lengths.exists() && own < rows.size(); ++own) {
          if (time >= lengths.data<int64_t>(buffers)[rows.begin + own])
            std::copy_n(state.row(own), y.dims[1], next.row(own));
        }
        state = next;
      }
    });
  };
  layout.add_step(step, {out, x, first, lengths}, multiply_adds);
  return out;
}

inline Shapes viterbi_shapes(const Site& at) {
  const Dims& x = at.input(0);
  require(x.size() == 3 && x[2] > at.node.integer("has_ends") && at.input(1) == Dims{x[2], x[2]},
          "emissions of shape ", x, " do not go with transitions of shape ", at.input(1));
  check_lengths(at, 2, x[0]);
  return Shapes(std::vector<Dims>{{x[0]}, {x[0], x[1]}});
}

// Each path is padded with zeros.
inline Views viterbi(const Site& at, Layout& layout) {
  const View x = layout.as_plain(layout.input(0)), transitions = layout.as_plain(layout.input(1)),
             lengths = layout.as_plain(layout.input(2));
  const View scores = layout.temporary(at.result(0), {0}),
             paths = layout.temporary(at.result(1), {0, 1}, Type::kInt64);
  const Step step = [=, has_ends = bool(at.node.integer("has_ends"))](const Buffers& buffers) {
    const int64_t steps = x.dims[1], tags = x.dims[2];
    in_parallel(x.dims[0], double(x.count()) * tags, [&](Range rows) {
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        const int64_t length = lengths.data<int64_t>(buffers)[row];
        require(length >= 0 && length <= steps, "viterbi: a length must lie in [0, ", steps,
                "], got ", length);
        int64_t* const path = paths.data<int64_t>(buffers) + row * steps;
        std::fill(path + length, path + steps, 0);
        scores.data(buffers)[row] =
            cpu::viterbi(x.data(buffers) + row * steps * tags, transitions.data(buffers),
                         {length, tags}, has_ends, path);
      }
    });
  };
  layout.add_step(step, {scores, paths, x, transitions, lengths});
  return Views(std::vector<View>{scores, paths});
}

inline constexpr Op kOps[] = {
    {"viterbi", "ttx>tx", "has_ends:b", viterbi_shapes, viterbi},
    {"lstm", "tccti*>t", "reversed:b", shape<Lstm>, plan<Lstm>, pack},
    {"gru", "tccti*>t", "reversed:b", shape<Gru>, plan<Gru>, pack},
};

}  // namespace paddle_ext::network::recurrent
