// Arithmetic on sizes, which is done before a plan is made.
#pragma once

#include <cmath>

#include "network/ops/rules.h"

namespace paddle_ext::network::sizes {

inline Shapes number(const Site& at) { return Dims{at.node.integer("value")}; }

inline Shapes extent(const Site& at) {
  return Dims{at.input(0)[axis_of(at.input(0), at.node.integer("axis"))]};
}

// Every size that passes is exact in a double.
inline Dims bounded(double size) {
  require(std::abs(size) <= kMostElements, "a size of ", size, " is too large");
  return {int64_t(size)};
}

inline Shapes add(const Site& at) { return bounded(double(at.size(0)) + at.size(1)); }
inline Shapes multiply(const Site& at) { return bounded(double(at.size(0)) * at.size(1)); }
inline Shapes maximum(const Site& at) { return Dims{std::max(at.size(0), at.size(1))}; }

template <bool kIsExact>
Shapes divide(const Site& at) {
  const int64_t whole = at.size(0), parts = at.size(1);
  require(parts > 0 && (!kIsExact || whole % parts == 0), "a size of ", whole,
          " cannot be cut into ", parts, " equal parts");
  return Dims{floor_div(whole, parts)};
}

inline constexpr Op kOps[] = {
    {"number", ">s", "value:i", number, nullptr},
    {"extent", "a>s", "axis:n", extent, nullptr},
    {"size_add", "ss>s", "", add, nullptr},
    {"size_multiply", "ss>s", "", multiply, nullptr},
    {"size_maximum", "ss>s", "", maximum, nullptr},
    {"size_floor_divide", "ss>s", "", divide<false>, nullptr},
    {"size_divide", "ss>s", "", divide<true>, nullptr},
};

}  // namespace paddle_ext::network::sizes
