// Rotated boxes of either format, prepared for comparison.
#pragma once

#include "cpu/boxes/bounds.h"
#include "cpu/boxes/scalar.h"

namespace paddle_ext::cpu {

class RotatedSet {
 public:
  explicit RotatedSet(BoxOptions options) : options_(options) {}

  // Replaces the set. T is float or double.
  template <class T>
  void assign(const T* boxes, int64_t count);

  // kEverywhere for a box that is not finite, since its pairs are NaN.
  const Bounds& bounds(int64_t index) const { return bounds_[index]; }
  scalar::Quad<double> outline(int64_t index) const;

  bool is_finite(int64_t index) const {
    return (holds_quads() ? quads_[index].poison : rectangles_[index].poison) == 0;
  }

  // The similarity of box own[i] of this set and box other[i] of `others`, for i below `count`.
  void compare(const RotatedSet& others, const int32_t* own, const int32_t* other, int count,
               double* values) const;

 private:
  bool holds_quads() const { return options_.format == BoxFormat::kQuad; }
  void set(int64_t index, const double* numbers);

  BoxOptions options_;
  std::vector<scalar::Rectangle<double>> rectangles_;
  std::vector<scalar::Quad<double>> quads_;
  std::vector<Bounds> bounds_;
};

}  // namespace paddle_ext::cpu
