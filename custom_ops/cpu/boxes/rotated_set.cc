#include "cpu/boxes/rotated_set.h"

#define PADDLE_EXT_SIMD_SOURCE "cpu/boxes/rotated_simd.h"
#include "cpu/simd/for_each_isa.h"

namespace paddle_ext::cpu {
namespace {

Bounds bounds_of(const scalar::Quad<double>& quad) {
  if (std::isnan(quad.poison)) return kEverywhere;
  if (quad.area == 0) return kEmpty;
  Bounds bounds = kEmpty;
  for (const auto& corner : quad.corner) {
    const float x = quad.anchor.x + corner.x, y = quad.anchor.y + corner.y;
    bounds.include({x, y, x, y});
  }
  return bounds;
}

}  // namespace

int BoundsList::find(const Bounds& bounds, int begin, int end, int32_t* found) const {
  assert(begin >= 0 && end <= int64_t(groups_.size()) * kGroup);
  return PADDLE_EXT_FOR_ACTIVE_ISA(find_meeting)(groups_.data(), bounds, begin - begin % kGroup,
                                                 end, found);
}

template <class T>
void RotatedSet::assign(const T* boxes, int64_t count) {
  holds_quads() ? quads_.resize(count) : rectangles_.resize(count);
  bounds_.resize(count);
  const int width = options_.numbers();
  for (int64_t index = 0; index < count; ++index) {
    double numbers[kMostBoxNumbers];
    std::copy_n(boxes + index * width, width, numbers);
    set(index, numbers);
  }
}

template void RotatedSet::assign(const float*, int64_t);
template void RotatedSet::assign(const double*, int64_t);

void RotatedSet::set(int64_t index, const double* numbers) {
  if (holds_quads()) {
    double sources[4];
    quads_[index] = scalar::make_quad(numbers, sources);
  } else {
    rectangles_[index] = scalar::make_rectangle(numbers);
  }
  bounds_[index] = bounds_of(outline(index));
}

scalar::Quad<double> RotatedSet::outline(int64_t index) const {
  return holds_quads() ? quads_[index] : scalar::outline(rectangles_[index]);
}

void RotatedSet::compare(const RotatedSet& others, const int32_t* own, const int32_t* other,
                         int count, double* values) const {
  assert(is_plain_ratio(options_.mode) && options_.format == others.options_.format);
  const auto fields = [](const RotatedSet& set) {
    return set.holds_quads() ? reinterpret_cast<const double*>(set.quads_.data())
                             : reinterpret_cast<const double*>(set.rectangles_.data());
  };
  const auto kernel = holds_quads() ? *PADDLE_EXT_FOR_ACTIVE_ISA(kCompareQuads)
                                    : *PADDLE_EXT_FOR_ACTIVE_ISA(kCompareRectangles);
  kernel(fields(*this), fields(others), own, other, count, options_.mode, values);
}

}  // namespace paddle_ext::cpu
