// How the passes of layer.h cut up their work.
#pragma once

#include "cpu/convolution.h"
#include "cpu/threads.h"
#include "cpu/training/layer.h"

namespace paddle_ext::cpu {

inline bool is_pointwise(const TrainedLayer& l) {
  const auto is_plain = [](const ConvAxis& a) {
    return a.taps == 1 && a.stride == 1 && a.in == a.out && a.pad_before == 0;
  };
  return l.groups == 1 && is_plain(l.height) && is_plain(l.width);
}

inline bool is_depthwise(const TrainedLayer& l) {
  return l.groups > 1 && l.groups == l.inputs && l.groups == l.outputs;
}

// Of a layer without groups, as [depth, outputs].
inline Matrix weight_matrix(const TrainedLayer& l) {
  float* const data = const_cast<float*>(l.weights);
  return l.is_linear ? Matrix{data, l.outputs, 1} : Matrix{data, 1, l.depth()};
}

// As Filters::spacing.
inline int64_t spacing_of(const ConvAxis& h, const ConvAxis& w) {
  return h.stride == 1 && w.stride == 1 && h.dilation == w.dilation ? h.dilation : 0;
}

// A spacing of 0 keeps Winograd's method from a layer that must sum directly.
inline Filters filters_of(const TrainedLayer& l, const float* bias) {
  return {
      l.weights,     bias,         l.outputs, l.inputs / l.groups,
      l.height.taps, l.width.taps, l.groups,  l.sums_directly ? 0 : spacing_of(l.height, l.width)};
}

// At stride 1, dx is a convolution of dz with the filters flipped. This is an axis of that one.
inline ConvAxis flipped(const ConvAxis& a) {
  return {a.out, a.taps, 1, a.dilation, a.reach() - 1 - a.pad_before, a.reach() - 1 - a.pad_after,
          a.in};
}

// The pixels in `count` rows, or whole images, from the one numbered `first`. Each has `size`.
inline Range pixels_in(int64_t first, int64_t count, int64_t size) {
  return {first * size, (first + count) * size};
}

// The next run of the same length, for prefetching.
inline Range after(Range run) { return {run.end, run.end + run.size()}; }

// A work item is an image, or for a pointwise layer a run of pixels. Consecutive items form a part,
// which one thread runs and which has its own partial sums. The shape fixes both counts.
class WorkItems {
 public:
  explicit WorkItems(const TrainedLayer& l)
      : operations_(l.multiply_adds() + 8.0 * l.pixels() * l.outputs) {
    constexpr int64_t kFloatsInCache = 12 << 10, kPixelsAPart = 1024, kMostParts = 16;
    const int64_t least = l.inputs * l.outputs <= 128 * 256 ? 96 : 240;  // to repay the weights
    const int64_t run = std::clamp<int64_t>(kFloatsInCache / (l.inputs + l.outputs), least, 240);
    // An even number, so that two threads share them alike.
    count_ = is_pointwise(l)
                 ? std::min(round_up(ceil_div(l.pixels(), run), 2), ceil_div(l.pixels(), 24))
                 : l.batch;
    for (parts_ = 2; parts_ < kMostParts && 2 * parts_ * kPixelsAPart <= l.pixels();) parts_ *= 2;
    parts_ = std::clamp<int64_t>(count_, 1, parts_);
  }

  int64_t count() const { return count_; }
  int64_t parts() const { return parts_; }

  // Calls body(part, its items).
  void for_each_part(Callback<void(int64_t, Range)> body) const {
    in_parallel(parts_, operations_, [&](Range own) {
      for (int64_t part = own.begin; part < own.end; ++part) {
        poll_interrupt(operations_ / parts_);
        body(part, share({0, count_}, part, parts_));
      }
    });
  }

 private:
  double operations_;
  int64_t count_, parts_;
};

inline Image image_in(Matrix batch, int64_t image, int64_t height, int64_t width) {
  return {batch.row(image * height * width), width, batch.row_step, height};
}

}  // namespace paddle_ext::cpu
