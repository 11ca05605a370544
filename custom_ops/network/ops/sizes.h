// Arithmetic on sizes, which is done before a plan is made.
#pragma once

#include "cpu/logic/logic.h"
#include "network/ops/rules.h"

namespace paddle_ext::network::sizes {

inline Shapes number(const Site& at) { return Dims{at.node.integer("value")}; }

inline Shapes extent(const Site& at) {
  return Dims{at.input(0)[axis_of(at.input(0), at.node.integer("axis"))]};
}

template <cpu::IntegerOperator kOperator>
Shapes combine(const Site& at) {
  return Dims{cpu::combined(kOperator, at.number(0), at.number(1))};
}

inline Shapes divide_exactly(const Site& at) {
  const int64_t whole = at.number(0), parts = at.number(1);
  require(parts > 0 && whole % parts == 0, "a size of ", whole, " cannot be cut into ", parts,
          " equal parts");
  return Dims{whole / parts};
}

inline constexpr Op kOps[] = {
    {"number", ">s", "value:i", number, nullptr},
    {"extent", "a>s", "axis:n", extent, nullptr},
    {"size_add", "ss>s", "", combine<cpu::IntegerOperator::kAdd>, nullptr},
    {"size_multiply", "ss>s", "", combine<cpu::IntegerOperator::kMultiply>, nullptr},
    {"size_maximum", "ss>s", "", combine<cpu::IntegerOperator::kMaximum>, nullptr},
    {"size_floor_divide", "ss>s", "", combine<cpu::IntegerOperator::kFloorDivide>, nullptr},
    {"size_divide", "ss>s", "", divide_exactly, nullptr},
};

}  // namespace paddle_ext::network::sizes
