#include "cpu/boxes/magnitudes.h"

#define PADDLE_EXT_SIMD_SOURCE "cpu/boxes/magnitudes_simd.h"
#include "cpu/simd/for_each_isa.h"

namespace paddle_ext::cpu {
namespace {

// `axis` points at the box's first x or its first y.
template <class T>
double side_along(const T* axis, BoxFormat format) {
  if (format == BoxFormat::kXyxy) return double(axis[2]) - axis[0];
  if (format != BoxFormat::kQuad) return axis[2];
  const auto [low, high] = std::minmax({axis[0], axis[2], axis[4], axis[6]});
  return double(high) - low;
}

template <class T>
std::optional<double> find_in_box(BoxLimits limits, BoxOptions options, const T* box) {
  if (!std::all_of(box, box + options.numbers(), [](T number) { return std::isfinite(number); }))
    return {};  // it gives NaN in any type
  for (int i = 0; i < options.numbers(); ++i) {
    if (std::abs(box[i]) > limits.largest_number) return box[i];
  }
  for (const T* axis : {box, box + 1}) {
    const double side = side_along(axis, options.format) + options.pixel_offset;
    // An empty box still has a distance from others, which is as small as its position can be.
    const double length = side > 0 ? side : std::abs(*axis);
    if (length > 0 && length < limits.least_side) return length;
  }
  return {};
}

}  // namespace

template <class T>
std::optional<double> find_beyond(BoxLimits limits, BoxOptions options, const T* boxes,
                                  int64_t count) {
  // Two different numbers above this are at least a side apart.
  const T least = 2 * limits.least_side / std::numeric_limits<T>::epsilon();
  const int64_t width = options.numbers();
  std::atomic<bool> has_extreme{false};
  parallel_for(count, count * width, [&](int64_t begin, int64_t end) {
    if (PADDLE_EXT_FOR_ACTIVE_ISA(holds_extreme<T>)(boxes + begin * width, (end - begin) * width,
                                                    least, limits.largest_number))
      has_extreme = true;
  });
  for (int64_t i = 0; has_extreme && i < count; ++i) {
    if (const auto found = find_in_box(limits, options, boxes + i * width)) return found;
  }
  return {};
}

template std::optional<double> find_beyond(BoxLimits, BoxOptions, const float*, int64_t);
template std::optional<double> find_beyond(BoxLimits, BoxOptions, const double*, int64_t);

}  // namespace paddle_ext::cpu
