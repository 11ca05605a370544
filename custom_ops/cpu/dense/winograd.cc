#include "cpu/dense/winograd.h"

#include <array>

#include "cpu/elementwise/elementwise.h"
#include "cpu/processor.h"

#define PADDLE_EXT_SIMD_SOURCE "cpu/dense/winograd_tile.h"
#include "cpu/simd/for_each_isa.h"

namespace paddle_ext::cpu {
namespace {

// What tap `tap` contributes to point `point`: the point's power, over its Lagrange denominator.
double filter_factor(const std::vector<double>& points, size_t point, int tap) {
  if (point == points.size()) return tap == 2;  // infinity
  double factor = std::pow(points[point], tap);
  for (double other : points) factor /= other == points[point] ? 1 : points[point] - other;
  return factor;
}

// One point of each 3x3 part of each filter, as filters of a third the size.
std::vector<float> transformed(const Filters& f, const std::vector<double>& points, size_t point) {
  double factors[3][3];
  for (int tap = 0; tap < 9; ++tap) {
    factors[tap / 3][tap % 3] = filter_factor(points, point / (points.size() + 1), tap / 3) *
                                filter_factor(points, point % (points.size() + 1), tap % 3);
  }
  std::vector<float> parts(f.outputs * f.inputs_a_group * ceil_div(f.height, 3) *
                           ceil_div(f.width, 3));
  const float* filter = f.weights;
  for (float* next = parts.data(); next != parts.data() + parts.size(); filter += f.taps()) {
    for (int64_t top = 0; top < f.height; top += 3) {
      for (int64_t left = 0; left < f.width; left += 3) {
        double sum = 0;
        for (int i = 0; i < 3 && top + i < f.height; ++i) {
          for (int j = 0; j < 3 && left + j < f.width; ++j)
            sum += factors[i][j] * filter[(top + i) * f.width + left + j];
        }
        *next++ = sum;
      }
    }
  }
  return parts;
}

// The transforms magnify rounding, by more than int8 can bear.
Rounding rounding_of_points(const Filters& f) {
  return {std::min(f.rounding.narrowest, Precision::kInt16), f.rounding.gains};
}

}  // namespace

TiledConvolution::TiledConvolution(const Filters& f)
    : Convolution(f), spacing_(f.spacing), bias_(f.outputs), zeros_(f.inputs_a_group), direct_(f) {
  if (f.bias) bias_.assign(f.bias, f.bias + f.outputs);
}

void TiledConvolution::run_directly(ConvRows job, Range rows) const {
  job.rows = rows, job.parts = {0, direct_.parts()};
  direct_.run(job);
}

bool TiledConvolution::is_too_small(const ConvRows& job, int side) const {
  const int64_t tiles = count_tiles(job.height.out, side) * count_tiles(job.width.out, side);
  return tiles < 9 || tiles * side * side > 2 * job.height.out * job.width.out;
}

void WinogradConvolution::inputs_to_points(const ConvRows& job, int64_t top, int64_t left,
                                           const float* zeros, int64_t channels, Matrix points) {
  PADDLE_EXT_FOR_ACTIVE_ISA(transform_inputs<kOutputs>)(job, top, left, zeros, channels, points);
}

void WinogradConvolution::outputs_to_points(const ConvRows& job, int64_t top, int64_t left,
                                            const float* zeros, int64_t channels, Matrix points) {
  PADDLE_EXT_FOR_ACTIVE_ISA(spread_outputs)(job, top, left, zeros, channels, points);
}

bool WinogradConvolution::points_to_outputs(const ConvRows& job, int64_t top, int64_t left,
                                            const float* bias, int64_t channels, Matrix points) {
  return PADDLE_EXT_FOR_ACTIVE_ISA(transform_outputs<kOutputs>)(job, top, left, bias, channels,
                                                                points);
}

Matrix WinogradConvolution::factors() {
  static auto table = [] {
    const std::vector<double> places{0, kNear, -kNear, kFar, -kFar};
    std::array<float, kPoints * 9> all;
    for (int i = 0; i < kPoints * 9; ++i)
      all[i] = filter_factor(places, i / 9 / kInputs, i % 9 / 3) *
               filter_factor(places, i / 9 % kInputs, i % 3);
    return all;
  }();
  return {table.data(), 9};
}

WinogradConvolution::WinogradConvolution(const Filters& f) : TiledConvolution(f) {
  assert(takes(f));
  // As a product, since training does this at every step.
  const int64_t filters = f.outputs * f.inputs_a_group, pitch = filters + 16;
  const Scratch<float> all(kPoints * pitch);
  for_each_block({0, filters}, 512, [&](Range some) {
    const Scratch<char> room(PackedMatrix::room_for(9, some.size()));
    PackedMatrix taps(9, some.size(), {}, room.data());
    taps.pack({const_cast<float*>(f.weights) + 9 * some.begin, 1, 9}, nullptr);
    multiply(factors(), kPoints, taps, taps.all_panels(), {{&all[some.begin], pitch}, {}, {}});
  });
  const Rounding rounding = rounding_of_points(f);
  for (int point = 0; point < kPoints; ++point) {
    points_.emplace_back(f.inputs_a_group, f.outputs, rounding.narrowest)
        .pack({&all[point * pitch], 1, f.inputs_a_group}, nullptr, rounding.gains);
  }
}

void WinogradConvolution::run(const ConvRows& job) const {
  assert(job.rows.begin % rows_together() == 0 && job.x.rows_held == job.height.in);
  if (is_too_small(job, kOutputs)) return run_directly(job, job.rows);
  const int64_t across = count_tiles(job.width.out, kOutputs),
                down = count_tiles(job.height.out, kOutputs);

  // Few tiles at a time keep their points in cache, and many make good use of large weights.
  const int64_t inputs = zeros_.size(), outputs = bias_.size();
  const int64_t block_tiles = kPoints * points_[0].bytes() > cache_bytes() ? 48
                              : inputs + outputs > 80                      ? 12
                                                                           : 24;
  // An odd number of cache lines apart, or the 36 would compete for one set.
  const auto pitch = [&](int64_t channels) { return round_up(block_tiles * channels, 32) + 16; };
  const Scratch<float> points(kPoints * (pitch(inputs) + pitch(outputs)));
  float *const before = points.data(), *const after = before + kPoints * pitch(inputs);
  const auto to_points = PADDLE_EXT_FOR_ACTIVE_ISA(transform_inputs<kOutputs>);
  const auto from_points = PADDLE_EXT_FOR_ACTIVE_ISA(transform_outputs<kOutputs>);

  const Scratch<bool> is_spoilt(down);
  std::fill_n(is_spoilt.data(), down, false);
  const Range tiles{job.rows.begin / kOutputs * across,
                    count_tiles(job.rows.end, kOutputs) * across};
  for_each_block(tiles, block_tiles, [&](Range block) {
    for (int64_t i = 0; i < block.size(); ++i) {
      const int64_t top = start_of((block.begin + i) / across, kOutputs),
                    left = start_of((block.begin + i) % across, kOutputs);
      to_points(job, top, left, zeros_.data(), inputs, {before + i * inputs, pitch(inputs)});
    }
    for (int point = 0; point < kPoints; ++point) {
      multiply({before + point * pitch(inputs), inputs}, block.size(), points_[point],
               points_[point].all_panels(), {{after + point * pitch(outputs), outputs}, {}, {}});
    }
    for (int64_t i = 0; i < block.size(); ++i) {
      const int64_t top = start_of((block.begin + i) / across, kOutputs),
                    left = start_of((block.begin + i) % across, kOutputs);
      const bool is_finite =
          from_points(job, top, left, bias_.data(), outputs, {after + i * outputs, pitch(outputs)});
      if (!is_finite) is_spoilt[top / rows_together()] = true;
    }
  });
  for (int64_t top = job.rows.begin, rows = rows_together(); top < job.rows.end; top += rows) {
    if (is_spoilt[top / rows]) run_directly(job, {top, std::min(top + rows, job.rows.end)});
  }
}

WideConvolution::WideConvolution(const Filters& f) : TiledConvolution(f) {
  assert(takes(f));
  for (int point = 0; point < kPoints; ++point) {
    points_.emplace_back(Filters{transformed(f, {0, 1, -1, 2}, point).data(), nullptr, f.outputs,
                                 f.inputs_a_group, ceil_div(f.height, kOutputs),
                                 ceil_div(f.width, kOutputs), 1, spacing_, rounding_of_points(f)});
  }
}

void WideConvolution::run(const ConvRows& job) const {
  assert(job.rows.begin % rows_together() == 0 && job.x.rows_held == job.height.in);
  if (is_too_small(job, kOutputs)) return run_directly(job, job.rows);
  constexpr int64_t kTilesABand = 400;  // enough to repay reading the weights
  const int64_t rows = rows_together(), tiles = count_tiles(job.width.out, kOutputs) * spacing_;
  for_each_block({job.rows.begin / rows, ceil_div(job.rows.end, rows)},
                 ceil_div(kTilesABand, tiles), [&](Range band) {
                   run_band(job, {band.begin * rows, std::min(band.end * rows, job.rows.end)});
                 });
}

void WideConvolution::run_band(const ConvRows& job, Range rows) const {
  const auto of_tiles = [&](int64_t outputs, int64_t filter) {
    const int64_t parts = ceil_div(filter, kOutputs), tiles = count_tiles(outputs, kOutputs);
    return ConvAxis{tiles + (parts - 1) * spacing_, parts, 1, spacing_, 0, 0, tiles};
  };
  const ConvAxis down = of_tiles(rows.size(), job.height.taps),
                 across = of_tiles(job.width.out, job.width.taps);
  const int64_t inputs = zeros_.size(), outputs = bias_.size(), step = pixel_step_for(inputs);
  const auto pitch = [](int64_t floats) { return round_up(floats, 32) + 16; };
  const int64_t in_pitch = pitch(down.in * across.in * step),
                out_pitch = pitch(down.out * across.out * outputs);
  const Scratch<float> points(kPoints * (in_pitch + out_pitch));
  const Matrix before{points.data(), in_pitch}, after{before.row(kPoints), out_pitch};
  const auto to_points = PADDLE_EXT_FOR_ACTIVE_ISA(transform_inputs<kOutputs>);
  const auto from_points = PADDLE_EXT_FOR_ACTIVE_ISA(transform_outputs<kOutputs>);

  for (int64_t i = 0; i < down.in * across.in; ++i) {
    to_points(job, rows.begin + start_of(i / across.in, kOutputs),
              start_of(i % across.in, kOutputs), zeros_.data(), inputs, before.from(0, i * step));
  }
  for (int point = 0; point < kPoints; ++point) {
    const Image x{before.row(point), across.in, step, down.in},
        y{after.row(point), across.out, outputs, down.out};
    points_[point].run({down, across, x, y, {}, {}, {0, down.out}, {0, points_[point].parts()}});
  }
  for (int64_t top = rows.begin, i = 0; top < rows.end; top += rows_together()) {
    bool is_finite = true;
    for (int64_t tile = 0; tile < spacing_ * across.out; ++tile, ++i) {
      is_finite &= from_points(job, top + tile / across.out, start_of(tile % across.out, kOutputs),
                               bias_.data(), outputs, after.from(0, i * outputs));
    }
    if (!is_finite) run_directly(job, {top, std::min(top + rows_together(), rows.end)});
  }
}

}  // namespace paddle_ext::cpu
