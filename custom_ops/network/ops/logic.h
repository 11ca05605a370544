// Integers and booleans: their arithmetic, comparisons, choices and casts.
#pragma once

#include "cpu/logic/logic.h"
#include "network/ops/rules.h"

namespace paddle_ext::network::logic {

// Adds a step that calls body(block) on the result and then each input, which are broadcast.
template <class Body>
View elementwise(Layout& layout, size_t inputs, const Body& body) {
  const auto input = [&](size_t i) { return layout.input(std::min(i, inputs - 1)); };
  const View out = layout.result_like({input(0), input(1), input(2)});
  const Nest nest{out, input(0).broadcast(out.dims), input(1).broadcast(out.dims),
                  input(2).broadcast(out.dims)};
  layout.add_step([=](const Buffers& buffers) { nest.run(buffers, 2 * kMove, body); },
                  {out, input(0), input(1), input(2)});
  return out;
}

inline Views cast(const Site& at, Layout& layout) {
  return elementwise(
      layout, 1, [from = layout.input(0).type, to = at.result_type()](const Nest::Block& block) {
        with_type(from, [&](auto source) {
          with_type(to, [&](auto target) {
            using T = decltype(target);
            cpu::Logic<T>::cast(block.of<decltype(source)>(1), block.of<T>(0), block.extent);
          });
        });
      });
}

inline Views compare(const Site& at, Layout& layout) {
  const auto relation = cpu::Relation(at.node.integer("relation"));
  return elementwise(layout, 2, [=, type = layout.input(0).type](const Nest::Block& block) {
    with_type(type, [&](auto zero) {
      using T = decltype(zero);
      cpu::Logic<T>::compare(relation, block.of<T>(1), block.of<T>(2), block.of<uint8_t>(0),
                             block.extent);
    });
  });
}

inline Views where(const Site& at, Layout& layout) {
  return elementwise(layout, 3, [type = at.result_type()](const Nest::Block& block) {
    with_type(type, [&](auto zero) {
      using T = decltype(zero);
      cpu::Logic<T>::choose(block.of<uint8_t>(1), block.of<T>(2), block.of<T>(3), block.of<T>(0),
                            block.extent);
    });
  });
}

inline Shapes integer_shape(const Site& at) {
  require(at.result_type() != Type::kFloat32, "it takes integers or booleans");
  return broadcast_shape(at);
}

inline Views integer(const Site& at, Layout& layout) {
  const auto op = cpu::IntegerOperator(at.node.integer("operator"));
  return elementwise(layout, 2, [op, type = at.result_type()](const Nest::Block& block) {
    with_type(type, [&](auto zero) {
      using T = decltype(zero);
      cpu::Logic<T>::combine(op, block.of<T>(1), block.of<T>(2), block.of<T>(0), block.extent);
    });
  });
}

inline Shapes scalar_shape(const Site&) { return Dims{}; }

inline Views from_size(const Site& at, Layout& layout) {
  const View out = layout.plain_result();
  const Step step = [out, size = at.number(0)](const Buffers& buffers) {
    with_type(out.type, [&](auto zero) {
      *out.data<decltype(zero)>(buffers) = cpu::converted<decltype(zero)>(size);
    });
  };
  layout.add_step(step, {out});
  return out;
}

inline Shapes arange_shape(const Site& at) { return Dims{std::max<int64_t>(at.size(0), 0)}; }

inline Views arange(const Site& at, Layout& layout) {
  const View out = layout.temporary(at.result(), {0}, at.result_type());
  const Step step = [out](const Buffers& buffers) {
    with_type(out.type, [&](auto zero) {
      for (int64_t i = 0; i < out.dims[0]; ++i) out.data<decltype(zero)>(buffers)[i] = i;
    });
  };
  layout.add_step(step, {out});
  return out;
}

inline Shapes cumsum_shape(const Site& at) {
  Dims dims = rows_shape(at)[0];
  if (at.node.integer("total")) {
    require(dims.back() > 0 || at.node.integer("operator") <= int(cpu::Accumulation::kProduct),
            "the last axis of shape ", dims, " is empty");
    dims.back() = 1;
  }
  return dims;
}

// Along the last axis, wherever that lies in memory: a transpose would cost more than the sums.
inline Views cumsum(const Site& at, Layout& layout) {
  const Order order = layout.input(0).order();
  const View out = layout.temporary(at.result(), order, at.result_type());
  const auto kind = cpu::Accumulation(at.node.integer("operator"));
  if (at.input(0).back() == 0) {
    layout.add_fill(kind == cpu::Accumulation::kProduct, out);
    return out;
  }
  const View x = layout.as_dense(layout.input(0), order);
  const Step step = [=](const Buffers& buffers) {
    const int64_t length = x.dims.back(), kept = out.dims.back(), lanes = x.steps.back();
    by_planes(x, [&](int64_t plane, Range own) {
      with_type(out.type, [&](auto zero) {
        using T = decltype(zero);
        cpu::Logic<T>::accumulate(
            kind, {x.data<T>(buffers) + plane * length * lanes + own.begin, lanes},
            {out.data<T>(buffers) + plane * kept * lanes + own.begin, kept > 1 ? lanes : 0},
            {length, own.size()});
      });
    });
  };
  layout.add_step(step, {out, x});
  return out;
}

inline constexpr Op kOps[] = {
    {"cast", "a>a", "", same_shape, cast},
    {"compare", "xx>b", "relation:equal|unequal|less|at_most", broadcast_shape, compare},
    {"where", "bxx>x", "", broadcast_shape, where},
    {"integer", "xx>x",
     "operator:add|subtract|multiply|floor_divide|remainder|maximum|minimum|and|or|xor",
     integer_shape, integer},
    {"from_size", "s>a", "", scalar_shape, from_size},
    {"arange", "s>a", "", arange_shape, arange},
    {"cumsum", "x>x", "total?b operator?add|multiply|maximum|minimum", cumsum_shape, cumsum},
};

}  // namespace paddle_ext::network::logic
