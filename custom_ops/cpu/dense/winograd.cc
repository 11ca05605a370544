#include "cpu/dense/winograd.h"

#include "cpu/elementwise/elementwise.h"
#include "cpu/processor.h"
#include "cpu/threads.h"

namespace paddle_ext::cpu {

// What tap `tap` contributes to point `point`: the point's power, over its Lagrange denominator.
// The point after the last of `places` is infinity.
template <size_t kCount>
constexpr double filter_factor(const double (&places)[kCount], size_t point, int tap) {
  if (point == kCount) return tap == 2;
  const double own = places[point];
  double factor = tap == 0 ? 1 : tap == 1 ? own : own * own;
  for (double other : places) factor /= other == own ? 1 : own - other;
  return factor;
}

}  // namespace paddle_ext::cpu

#define PADDLE_EXT_SIMD_SOURCE "cpu/dense/winograd_tile.h"
#include "cpu/simd/for_each_isa.h"

namespace paddle_ext::cpu {
namespace {

// One point of each 3x3 part of each filter, as filters of a third the size.
std::vector<float> transformed(const Filters& f, size_t point) {
  constexpr double kPlaces[] = {0, 1, -1, 2};
  double factors[3][3];
  for (int tap = 0; tap < 9; ++tap) {
    factors[tap / 3][tap % 3] =
        filter_factor(kPlaces, point / 5, tap / 3) * filter_factor(kPlaces, point % 5, tap % 3);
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
  const int64_t pixels = rows.size() * job.width.out;
  const bool by_parts =
      job.parts.size() >= thread_count() && weight_count() > pixels * int64_t(zeros_.size());
  in_parallel(
      (by_parts ? job.parts : rows).size(), double(weight_count()) * pixels, [&](Range own) {
        ConvRows part = job;
        by_parts ? part.parts = own : part.rows = {rows.begin + own.begin, rows.begin + own.end};
        direct_.run(part);
      });
}

void TiledConvolution::share_tiles(const ConvRows& job, Range tiles, double operations,
                                   bool by_points, RunTiles run_tiles) const {
  const int64_t band = rows_together(), bands = ceil_div(job.height.out, band);
  const Scratch<std::atomic<bool>> is_spoilt(bands);
  std::fill_n(is_spoilt.data(), bands, false);
  const auto run = [&](Range own) {
    run_tiles({tiles.begin + own.begin, tiles.begin + own.end},
              [&](int64_t top) { is_spoilt[top / band] = true; });
  };
  by_points ? run({0, tiles.size()}) : in_parallel(tiles.size(), operations, run);
  for (int64_t top = job.rows.begin; top < job.rows.end; top += band) {
    if (is_spoilt[top / band]) run_directly(job, {top, std::min(top + band, job.rows.end)});
  }
}

bool TiledConvolution::is_too_small(const ConvRows& job, int side) const {
  const int64_t tiles = count_tiles(job.height.out, side) * count_tiles(job.width.out, side);
  return tiles < 9 || tiles * side * side > 2 * job.height.out * job.width.out;
}

bool WinogradConvolution::inputs_to_points(const ConvRows& job, int64_t top, int64_t left,
                                           const float* zeros, int64_t channels, Matrix points) {
  PADDLE_EXT_FOR_ACTIVE_ISA(transform_inputs<kOutputs>)(job, top, left, zeros, channels, points);
  return true;
}

bool WinogradConvolution::outputs_to_points(const ConvRows& job, int64_t top, int64_t left,
                                            const float* zeros, int64_t channels, Matrix points) {
  PADDLE_EXT_FOR_ACTIVE_ISA(spread_outputs)(job, top, left, zeros, channels, points);
  return true;
}

bool WinogradConvolution::points_to_outputs(const ConvRows& job, int64_t top, int64_t left,
                                            const float* bias, int64_t channels, Matrix points) {
  return PADDLE_EXT_FOR_ACTIVE_ISA(transform_outputs<kOutputs>)(job, top, left, bias, channels,
                                                                points);
}

void WinogradConvolution::taps_to_points(Matrix taps, Matrix points, Extent extent) {
  PADDLE_EXT_FOR_ACTIVE_ISA(spread_taps)(taps, points, extent);
}

void WinogradConvolution::points_to_taps(Matrix points, Matrix taps, Extent extent) {
  PADDLE_EXT_FOR_ACTIVE_ISA(gather_taps)(points, taps, extent);
}

WinogradConvolution::WinogradConvolution(const Filters& f) : TiledConvolution(f) {
  const int64_t inputs = f.inputs_a_group, step = round_up(f.outputs, float_lanes(Isa::kAvx512));
  const Points all(inputs, step);
  std::vector<float> taps(9 * step);
  for (int64_t input = 0; input < inputs; ++input) {
    copy({const_cast<float*>(f.weights) + 9 * input, 1, 9 * inputs}, {taps.data(), step},
         {9, f.outputs});
    taps_to_points({taps.data(), step}, all.across(input), {1, f.outputs});
  }
  const Rounding rounding = rounding_of_points(f);
  for (int point = 0; point < kPoints; ++point)
    points_.emplace_back(inputs, f.outputs, rounding.narrowest)
        .pack(all.at(point), nullptr, rounding.gains);
}

void WinogradConvolution::run(const ConvRows& job) const {
  assert(job.rows.begin % rows_together() == 0 && job.x.rows_held == job.height.in);
  if (is_too_small(job, kOutputs)) return run_directly(job, job.rows);
  const int64_t across = count_tiles(job.width.out, kOutputs);
  const Range tiles{job.rows.begin / kOutputs * across,
                    count_tiles(job.rows.end, kOutputs) * across};

  // Few tiles at a time keep their points in cache, and many make good use of large weights.
  constexpr int64_t kTilesToRepayWeights = 48;
  const bool are_weights_large = kPoints * points_[0].bytes() > cache_bytes();
  const int64_t at_once = are_weights_large                   ? kTilesToRepayWeights
                          : zeros_.size() + bias_.size() > 80 ? 12
                                                              : 24;
  const bool by_points =
      are_weights_large && 2 * tiles.size() < kTilesToRepayWeights * thread_count();
  share_tiles(job, tiles, 8.0 * tiles.size() * weight_count(), by_points,
              [&](Range own, Callback<void(int64_t)> spoil) {
                run_tiles(job, own, by_points ? own.size() : at_once, spoil);
              });
}

void WinogradConvolution::run_tiles(const ConvRows& job, Range tiles, int64_t at_once,
                                    Callback<void(int64_t)> spoil) const {
  const int64_t inputs = zeros_.size(), outputs = bias_.size(),
                across = count_tiles(job.width.out, kOutputs);
  const Points before(at_once, inputs), after(at_once, outputs);
  const auto to_points = PADDLE_EXT_FOR_ACTIVE_ISA(transform_inputs<kOutputs>);
  const auto from_points = PADDLE_EXT_FOR_ACTIVE_ISA(transform_outputs<kOutputs>);
  const auto top_of = [&](int64_t tile) { return start_of(tile / across, kOutputs); };
  const auto left_of = [&](int64_t tile) { return start_of(tile % across, kOutputs); };
  for_each_block(tiles, at_once, [&](Range block) {
    const double points = block.size() * kPoints, transforming = 20 * points;
    in_parallel(block.size(), transforming * inputs, [&](Range own) {
      for (int64_t i = own.begin, tile = block.begin + i; i < own.end; ++i, ++tile)
        to_points(job, top_of(tile), left_of(tile), zeros_.data(), inputs, before.across(i));
    });
    in_parallel(kPoints, points * inputs * outputs, [&](Range own) {
      for (int point = own.begin; point < own.end; ++point) {
        multiply(before.at(point), block.size(), points_[point], points_[point].all_panels(),
                 {after.at(point), {}, {}});
      }
    });
    in_parallel(block.size(), transforming * outputs, [&](Range own) {
      for (int64_t i = own.begin, tile = block.begin + i; i < own.end; ++i, ++tile) {
        if (!from_points(job, top_of(tile), left_of(tile), bias_.data(), outputs, after.across(i)))
          spoil(top_of(tile));
      }
    });
  });
}

WideConvolution::WideConvolution(const Filters& f) : TiledConvolution(f) {
  for (int point = 0; point < kPoints; ++point) {
    points_.emplace_back(Filters{transformed(f, point).data(), nullptr, f.outputs, f.inputs_a_group,
                                 ceil_div(f.height, kOutputs), ceil_div(f.width, kOutputs), 1,
                                 spacing_, rounding_of_points(f)});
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
  const Points before(down.in * across.in, step, kPoints),
      after(down.out * across.out, outputs, kPoints);
  const auto to_points = PADDLE_EXT_FOR_ACTIVE_ISA(transform_inputs<kOutputs>);
  const auto from_points = PADDLE_EXT_FOR_ACTIVE_ISA(transform_outputs<kOutputs>);

  for (int64_t i = 0; i < down.in * across.in; ++i) {
    to_points(job, rows.begin + start_of(i / across.in, kOutputs),
              start_of(i % across.in, kOutputs), zeros_.data(), inputs, before.across(i));
  }
  for (int point = 0; point < kPoints; ++point) {
    const Image x{before.at(point).data, across.in, step, down.in},
        y{after.at(point).data, across.out, outputs, down.out};
    points_[point].run({down, across, x, y, {}, {}, {0, down.out}, {0, points_[point].parts()}});
  }
  for (int64_t top = rows.begin, i = 0; top < rows.end; top += rows_together()) {
    bool is_finite = true;
    for (int64_t tile = 0; tile < spacing_ * across.out; ++tile, ++i) {
      is_finite &= from_points(job, top + tile / across.out, start_of(tile % across.out, kOutputs),
                               bias_.data(), outputs, after.across(i));
    }
    if (!is_finite) run_directly(job, {top, std::min(top + rows_together(), rows.end)});
  }
}

}  // namespace paddle_ext::cpu
