#include "cpu/training/exact_zeros.h"

#include <cmath>

#include "cpu/training/work_items.h"

namespace paddle_ext::cpu {
namespace {

bool are_zeros(const float* numbers, int64_t count) {
  return std::all_of(numbers, numbers + count, [](float number) { return number == 0; });
}

// A few places along an axis, chosen so that every window holds at least one. For three taps they
// are every third place, and the last.
std::vector<int64_t> probes_along(const ConvAxis& a) {
  std::vector<int64_t> places;
  for (int64_t first = 0; first < a.in - a.dilation; first += a.taps * a.dilation) {
    for (int64_t i = first; i < std::min(first + a.dilation, a.in - a.dilation); ++i)
      places.push_back(i);
  }
  for (int64_t i = std::max<int64_t>(a.in - a.dilation, 0); i < a.in; ++i) places.push_back(i);
  return places;
}

bool may_miss_the_image(const ConvAxis& a) {
  return std::max(a.pad_before, a.pad_after) >= a.reach() || a.in < a.dilation;
}

// A quick test. A window of zeros must hold a probed pixel that is zero in every channel, which
// ordinary images lack, and the probes of a 3x3 filter are only a ninth of the pixels.
template <class IsZero>
bool may_have_zero_window(const ConvAxis& h, const ConvAxis& w, const IsZero& is_zero) {
  if (may_miss_the_image(h) || may_miss_the_image(w)) return true;
  const std::vector<int64_t> columns = probes_along(w);
  for (int64_t y : probes_along(h)) {
    for (int64_t x : columns) {
      if (is_zero(y, x)) return true;
    }
  }
  return false;
}

// Calls body(row, column) for each output at stride 1 whose inputs all satisfy is_zero(row,
// column).
template <class IsZero, class Body>
void for_each_zero_window(const ConvAxis& h, const ConvAxis& w, const IsZero& is_zero,
                          const Body& body) {
  if (!may_have_zero_window(h, w, is_zero)) return;
  // Marks spread along the rows and then down the columns, from each pixel to its outputs.
  const auto spread = [](const ConvAxis& a, const uint8_t* from, uint8_t* to, int64_t step) {
    std::fill_n(to, a.out * step, 0);
    for (int64_t tap = 0; tap < a.taps; ++tap) {
      const int64_t shift = tap * a.dilation - a.pad_before;
      const Range live = inside(shift, 1, a.out, {0, a.in});
      for (int64_t i = live.begin * step; i < live.end * step; ++i) to[i] |= from[i + shift * step];
    }
  };
  const Scratch<uint8_t> pixels(w.in), rows(h.in * w.out), windows(h.out * w.out);
  for (int64_t y = 0; y < h.in; ++y) {
    for (int64_t x = 0; x < w.in; ++x) pixels[x] = !is_zero(y, x);
    spread(w, pixels.data(), rows.data() + y * w.out, 1);
  }
  spread(h, rows.data(), windows.data(), w.out);
  for (int64_t i = 0; i < h.out * w.out; ++i) {
    if (!windows[i]) body(i / w.out, i % w.out);
  }
}

}  // namespace

bool may_use_winograd_backward(const TrainedLayer& l) {
  return l.groups == 1 && l.height.taps == 3 && l.width.taps == 3 &&
         spacing_of(l.height, l.width) > 0;
}

bool has_counting_filters(const TrainedLayer& l) {
  const auto all = [&](auto holds) {
    return std::all_of(l.weights, l.weights + l.outputs * l.depth(), holds);
  };
  return all([](float weight) { return weight >= 0; }) ||
         all([](float weight) { return weight <= 0; }) ||
         all([](float weight) { return std::trunc(256 * weight) == 256 * weight; });
}

bool has_zero_window(const TrainedLayer& l, Matrix x) {
  std::atomic<bool> found{false};
  in_parallel(l.batch, double(l.pixels()) * l.inputs, [&](Range images) {
    const Scratch<float> activated(l.inputs);
    for (int64_t image = images.begin; image < images.end && !found; ++image) {
      const auto is_zero = [&](int64_t row, int64_t column) {
        const Matrix pixel = x.from((image * l.height.in + row) * l.width.in + column, 0);
        if (l.prologue.is_identity()) return are_zeros(pixel.data, l.inputs);
        normalise(l.prologue, pixel, {activated.data(), l.inputs}, {1, l.inputs});
        return are_zeros(activated.data(), l.inputs);
      };
      for_each_zero_window(l.height, l.width, is_zero, [&](int64_t, int64_t) { found = true; });
    }
  });
  return found;
}

void restore_zero_windows(const ConvAxis& height, const ConvAxis& width, Image x, int64_t inputs,
                          const float* bias, Image y, int64_t outputs) {
  const auto is_zero = [&](int64_t row, int64_t column) {
    return are_zeros(x.row(row) + column * x.pixel_step, inputs);
  };
  for_each_zero_window(height, width, is_zero, [&](int64_t row, int64_t column) {
    float* const pixel = y.row(row) + column * y.pixel_step;
    // A weight that is not finite gives NaN even here, which stays.
    for (int64_t i = 0; i < outputs; ++i)
      pixel[i] = pixel[i] != pixel[i] ? pixel[i] : bias ? bias[i] : 0;
  });
}

}  // namespace paddle_ext::cpu
