// Whether a type can compute with some boxes: their areas, and the gradients that divide by those,
// must neither overflow nor vanish.
#pragma once

#include <optional>

#include "core/box_shape.h"

namespace paddle_ext::cpu {

struct BoxLimits {
  double least_side, largest_number;
};

// float32's are well inside what it holds, since float64 takes over beyond them.
constexpr BoxLimits kFloat32Limits{1e-15, 1e15}, kFloat64Limits{1e-150, 1e150};

// A side or a finite number that is beyond the limits. T is float or double.
template <class T>
std::optional<double> find_beyond(BoxLimits, BoxOptions, const T* boxes, int64_t count);

}  // namespace paddle_ext::cpu
