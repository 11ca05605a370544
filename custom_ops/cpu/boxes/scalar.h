// The box maths on one double at a time.
#pragma once

#include <cmath>
#include <limits>

#include "core/box_shape.h"

namespace paddle_ext::cpu::scalar {

inline double constant(double, double number) { return number; }
inline double epsilon(double) { return std::numeric_limits<double>::epsilon(); }
inline double choose(bool condition, double a, double b) { return condition ? a : b; }
inline double lesser(double a, double b) { return a < b ? a : b; }
inline double greater(double a, double b) { return a > b ? a : b; }
inline double arctangent(double value) { return std::atan(value); }
inline double sine(double angle) { return std::sin(angle); }
inline double cosine(double angle) { return std::cos(angle); }

#include "core/box_math.h"
#include "core/box_rotated_math.h"

}  // namespace paddle_ext::cpu::scalar
