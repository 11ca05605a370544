#include "cpu/dense/winograd.h"

#include <numeric>

#include "cpu/elementwise/elementwise.h"
#include "cpu/processor.h"

#define PADDLE_EXT_SIMD_SOURCE "cpu/dense/winograd_tile.h"
#include "cpu/simd/for_each_isa.h"

namespace paddle_ext::cpu {
namespace {

// What tap `tap` contributes to point `point`: the point's power, over its Lagrange denominator.
double filter_factor(int point, int tap) {
  const double near = WinogradConvolution::kNear, far = WinogradConvolution::kFar;
  const double points[] = {0, near, -near, far, -far};
  if (point == 5) return tap == 2;
  double factor = std::pow(points[point], tap);
  for (double other : points) factor /= other == points[point] ? 1 : points[point] - other;
  return factor;
}

}  // namespace

WinogradConvolution::WinogradConvolution(const Filters& f)
    : Convolution(f), direct_(f), bias_(f.outputs), zeros_(f.inputs_a_group) {
  assert(takes(f));
  if (f.bias) bias_.assign(f.bias, f.bias + f.outputs);
  std::vector<float> transformed(f.outputs * f.inputs_a_group);
  for (int point = 0; point < kPoints; ++point) {
    double factors[9];
    for (int tap = 0; tap < 9; ++tap)
      factors[tap] =
          filter_factor(point / kInputs, tap / 3) * filter_factor(point % kInputs, tap % 3);
    for (size_t i = 0; i < transformed.size(); ++i) {
      transformed[i] = std::inner_product(factors, factors + 9, f.weights + 9 * i, 0.0);
    }
    // The transforms magnify rounding, by more than int8 can bear.
    points_
        .emplace_back(f.inputs_a_group, f.outputs,
                      std::min(f.rounding.narrowest, Precision::kInt16))
        .pack({transformed.data(), 1, f.inputs_a_group}, nullptr, f.rounding.gains);
  }
}

void WinogradConvolution::run_directly(ConvRows job, Range rows) const {
  job.rows = rows, job.parts = {0, direct_.parts()};
  direct_.run(job);
}

void WinogradConvolution::run(const ConvRows& job) const {
  assert(job.rows.begin % kOutputs == 0 && job.x.rows_held == job.height.in);
  const int64_t across = ceil_div(job.width.out, kOutputs),
                down = ceil_div(job.height.out, kOutputs);
  if (across * down < 9)
    return run_directly(job, job.rows);  // too few to repay reading the weights

  // Few tiles at a time keep their points in cache, and many make good use of large weights.
  const int64_t inputs = zeros_.size(), outputs = bias_.size();
  const int64_t block_tiles = kPoints * points_[0].bytes() > cache_bytes() ? 48
                              : inputs + outputs > 80                      ? 12
                                                                           : 24;
  // An odd number of cache lines apart, or the 36 would compete for one set.
  const auto pitch = [&](int64_t channels) { return round_up(block_tiles * channels, 32) + 16; };
  const Scratch<float> points(kPoints * (pitch(inputs) + pitch(outputs)));
  float *const before = points.data(), *const after = before + kPoints * pitch(inputs);
  const auto to_points = PADDLE_EXT_FOR_ACTIVE_ISA(transform_inputs);
  const auto from_points = PADDLE_EXT_FOR_ACTIVE_ISA(transform_outputs);

  const Scratch<bool> is_spoilt(down);
  std::fill_n(is_spoilt.data(), down, false);
  const Range tiles{job.rows.begin / kOutputs * across, ceil_div(job.rows.end, kOutputs) * across};
  for_each_block(tiles, block_tiles, [&](Range block) {
    for (int64_t i = 0; i < block.size(); ++i) {
      const int64_t top = (block.begin + i) / across * kOutputs,
                    left = (block.begin + i) % across * kOutputs;
      to_points(job, top, left, zeros_.data(), inputs, {before + i * inputs, pitch(inputs)});
    }
    for (int point = 0; point < kPoints; ++point) {
      multiply({before + point * pitch(inputs), inputs}, block.size(), points_[point],
               points_[point].all_panels(), {{after + point * pitch(outputs), outputs}, {}, {}});
    }
    for (int64_t i = 0; i < block.size(); ++i) {
      const int64_t top = (block.begin + i) / across * kOutputs,
                    left = (block.begin + i) % across * kOutputs;
      const bool is_finite =
          from_points(job, top, left, bias_.data(), outputs, {after + i * outputs, pitch(outputs)});
      if (!is_finite) is_spoilt[top / kOutputs] = true;
    }
  });
  for (int64_t top = job.rows.begin; top < job.rows.end; top += kOutputs) {
    if (is_spoilt[top / kOutputs]) run_directly(job, {top, std::min(top + kOutputs, job.rows.end)});
  }
}

}  // namespace paddle_ext::cpu
