#include "cpu/dense/gapped.h"

#include <cassert>
#include <cmath>
#include <limits>

#include "cpu/elementwise/elementwise.h"
#include "cpu/threads.h"

namespace paddle_ext::cpu {
namespace {

bool are_finite(const float* numbers, int64_t count) {
  int all = 1;
  for (int64_t i = 0; i < count; ++i)
    all &= std::abs(numbers[i]) <= std::numeric_limits<float>::max();
  return all;
}

// The outputs whose windows hold an input.
Range readers_of(const ConvAxis& axis, int64_t input, Range outputs) {
  const int64_t last = input + axis.pad_before;
  return {std::max(last - axis.taps + 1, outputs.begin), std::min(last + 1, outputs.end)};
}

}  // namespace

GappedConvolution::GappedConvolution(const Filters& f, std::vector<bool> is_real)
    : Convolution(f),
      filled_(pack(f)),
      weights_(f.weights, f.weights + weight_count()),
      bias_(f.bias, f.bias + f.outputs),
      is_real_(std::move(is_real)),
      inputs_a_group_(f.inputs_a_group),
      groups_(f.groups) {}

void GappedConvolution::run(const ConvRows& job) const {
  assert(!job.addend.data);
  filled_->run({job.height,
                job.width,
                job.x,
                job.y,
                job.addend,
                job.function,
                job.rows,
                {0, filled_->parts()}});
  const Range read = rows_read(job.height, job.rows);
  for (int64_t y = read.begin; y < read.end; ++y) {
    const float* pixel = job.x.row(y);
    for (int64_t x = 0; x < job.width.in; ++x, pixel += job.x.pixel_step) {
      if (are_finite(pixel, inputs_a_group_ * groups_)) continue;
      const Range rows = readers_of(job.height, y, job.rows),
                  columns = readers_of(job.width, x, {0, job.width.out});
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        for (int64_t column = columns.begin; column < columns.end; ++column)
          mend_pixel(job, row, column);
      }
    }
  }
}

void GappedConvolution::mend_pixel(const ConvRows& job, int64_t row, int64_t column) const {
  const ConvAxis &h = job.height, &w = job.width;
  const int64_t outputs = bias_.size(), taps = h.taps * w.taps;
  float* const out = job.y.row(row) + column * job.y.pixel_step;
  poll_interrupt(weight_count());
  for (int64_t output = 0; output < outputs; ++output) {
    float sum = bias_[output];
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t y = row - h.pad_before + tap / w.taps, x = column - w.pad_before + tap % w.taps;
      if (!is_real_[output * taps + tap] || y < 0 || y >= h.in || x < 0 || x >= w.in) continue;
      const float* const inputs =
          job.x.row(y) + x * job.x.pixel_step + output / (outputs / groups_) * inputs_a_group_;
      // Nothing can change a NaN.
      for (int64_t i = 0; i < inputs_a_group_ && !std::isnan(sum); ++i)
        sum += inputs[i] * weights_[(output * inputs_a_group_ + i) * taps + tap];
    }
    out[output] = sum;
  }
  if (!job.function.is_identity()) apply(job.function, {out, 0}, {out, 0}, {1, outputs});
}

}  // namespace paddle_ext::cpu
