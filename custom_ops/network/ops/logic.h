// Integers and booleans: their arithmetic, comparisons, choices and casts. Such tensors are small
// or cheap beside a network's, so these are plain loops.
#pragma once

#include <limits>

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

// As on x86, a float that an integer cannot hold becomes the least one.
template <class To, class From>
To converted(From x) {
  if constexpr (std::is_same_v<To, uint8_t> || std::is_same_v<From, uint8_t>) {
    return x != 0;
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    constexpr To kLeast = std::numeric_limits<To>::min();
    return std::abs(x) < -From(kLeast) ? To(x) : kLeast;
  } else {
    return To(x);
  }
}

inline Views cast(const Site& at, Layout& layout) {
  return elementwise(
      layout, 1, [from = layout.input(0).type, to = at.result_type()](const Nest::Block& block) {
        with_type(from, [&](auto source) {
          with_type(to, [&](auto target) {
            const auto x = block.of<decltype(source)>(1);
            const auto out = block.of<decltype(target)>(0);
            block.for_each_element([&](int64_t r, int64_t c) {
              out.at(r, c) = converted<decltype(target)>(x.at(r, c));
            });
          });
        });
      });
}

enum Relation { kEqual, kUnequal, kLess, kAtMost };

inline Views compare(const Site& at, Layout& layout) {
  return elementwise(layout, 2,
                     [type = layout.input(0).type,
                      relation = at.node.integer("relation")](const Nest::Block& block) {
                       with_type(type, [&](auto zero) {
                         const auto x = block.of<decltype(zero)>(1),
                                    y = block.of<decltype(zero)>(2);
                         block.for_each_element([&](int64_t r, int64_t c) {
                           const auto a = x.at(r, c), b = y.at(r, c);
                           block.of<uint8_t>(0).at(r, c) = relation == kEqual     ? a == b
                                                           : relation == kUnequal ? a != b
                                                           : relation == kLess    ? a < b
                                                                                  : a <= b;
                         });
                       });
                     });
}

inline Views where(const Site& at, Layout& layout) {
  return elementwise(layout, 3, [type = at.result_type()](const Nest::Block& block) {
    with_type(type, [&](auto zero) {
      using T = decltype(zero);
      const auto out = block.of<T>(0), x = block.of<T>(2), y = block.of<T>(3);
      block.for_each_element([&](int64_t r, int64_t c) {
        out.at(r, c) = block.of<uint8_t>(1).at(r, c) ? x.at(r, c) : y.at(r, c);
      });
    });
  });
}

enum class Whole {
  kAdd,
  kSubtract,
  kMultiply,
  kFloorDivide,
  kRemainder,
  kMaximum,
  kMinimum,
  kAnd,
  kOr,
  kXor
};

// Overflow wraps round, and division is Python's.
inline int64_t combined(Whole op, int64_t a, int64_t b) {
  switch (op) {
    case Whole::kAdd:
      return uint64_t(a) + b;
    case Whole::kSubtract:
      return uint64_t(a) - b;
    case Whole::kMultiply:
      return uint64_t(a) * b;
    case Whole::kFloorDivide:
      require(b != 0, "an integer is divided by zero");
      return b == -1 ? -uint64_t(a) : a / b - (a % b != 0 && (a < 0) != (b < 0));
    case Whole::kRemainder:
      return a - uint64_t(combined(Whole::kFloorDivide, a, b)) * b;
    case Whole::kMaximum:
      return std::max(a, b);
    case Whole::kMinimum:
      return std::min(a, b);
    case Whole::kAnd:
      return a & b;
    case Whole::kOr:
      return a | b;
    case Whole::kXor:
      return a ^ b;
  }
  __builtin_unreachable();
}

inline Shapes integer_shape(const Site& at) {
  require(at.result_type() != Type::kFloat32, "it takes integers or booleans");
  return broadcast_shape(at);
}

inline Views integer(const Site& at, Layout& layout) {
  return elementwise(
      layout, 2,
      [type = at.result_type(), op = Whole(at.node.integer("operator"))](const Nest::Block& block) {
        with_type(type, [&](auto zero) {
          using T = decltype(zero);
          const auto out = block.of<T>(0), x = block.of<T>(1), y = block.of<T>(2);
          block.for_each_element(
              [&](int64_t r, int64_t c) { out.at(r, c) = combined(op, x.at(r, c), y.at(r, c)); });
        });
      });
}

inline Shapes scalar_shape(const Site&) { return Dims{}; }

inline Views from_size(const Site& at, Layout& layout) {
  const View out = layout.plain_result();
  const Step step = [out, size = at.size(0)](const Buffers& buffers) {
    with_type(out.type, [&](auto zero) {
      *out.data<decltype(zero)>(buffers) = converted<decltype(zero)>(size);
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

// Along the last axis.
inline Views cumsum(const Site&, Layout& layout) {
  const View out = layout.copied(layout.input(0), plain_order(layout.input(0).dims.size()));
  const Step step = [out](const Buffers& buffers) {
    with_type(out.type, [&](auto zero) {
      auto* const x = out.data<decltype(zero)>(buffers);
      for (int64_t i = 0, count = out.count(); i < count; ++i) {
        if (i % out.dims.back() == 0) continue;
        if constexpr (std::is_integral_v<decltype(zero)>) {
          x[i] = combined(Whole::kAdd, x[i], x[i - 1]);
        } else {
          x[i] += x[i - 1];
        }
      }
    });
  };
  layout.add_step(step, {out});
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
    {"cumsum", "x>x", "", rows_shape, cumsum},
};

}  // namespace paddle_ext::network::logic
