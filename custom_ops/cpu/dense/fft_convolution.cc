#include "cpu/dense/fft_convolution.h"

#include "cpu/elementwise/elementwise.h"
#include "cpu/threads.h"

#define PADDLE_EXT_SIMD_SOURCE "cpu/dense/fft_tile.h"
#include "cpu/simd/for_each_isa.h"

namespace paddle_ext::cpu {
namespace {

constexpr int kSides[] = {16, 24};

// Of one layer's transformed filters. Those of 5x5 gain least, and grow the most.
int64_t most_bytes(const Filters& f) { return (f.taps() > 25 ? 48 : 6) << 20; }

auto to_spectrum_of(int side) {
  return side == kSides[0] ? PADDLE_EXT_FOR_ACTIVE_ISA(to_spectrum<kSides[0]>)
                           : PADDLE_EXT_FOR_ACTIVE_ISA(to_spectrum<kSides[1]>);
}

auto from_spectrum_of(int side) {
  return side == kSides[0] ? PADDLE_EXT_FOR_ACTIVE_ISA(from_spectrum<kSides[0]>)
                           : PADDLE_EXT_FOR_ACTIVE_ISA(from_spectrum<kSides[1]>);
}

// The spectra of some tiles. Rows are whole vectors, and an odd number of cache lines long, or
// those of one column would compete for a few sets of the cache.
class Spectra {
 public:
  Spectra(int64_t tiles, int64_t frequencies, int64_t channels)
      : row_step_(round_up(channels, kLine)),
        tile_step_(2 * frequencies * (row_step_ |= kLine) + kLine),
        room_(tiles * tile_step_) {
    for (int64_t tile = 0; tile < tiles && channels % kLine; ++tile) {
      for (int64_t row = 0; row < 2 * frequencies; ++row)
        std::fill_n(of(tile).data + row * row_step_ + channels, -channels & (kLine - 1), 0.f);
    }
  }

  Spectrum of(int64_t tile) const { return {&room_[tile * tile_step_], row_step_}; }
  int64_t tile_step() const { return tile_step_; }

 private:
  static constexpr int64_t kLine = 16;

  int64_t row_step_, tile_step_;
  Scratch<float> room_;
};

}  // namespace

// The costs are in multiply-adds for each output pixel.
int FftConvolution::side_for(const Filters& f) {
  constexpr double kCostOfAFrequency = 150, kCostOfAPoint = 25;  // to transform one channel's
  const double weights = f.inputs_a_group * f.outputs, channels = f.inputs_a_group + f.outputs;
  double least =
      (weights * ceil_div(f.height, 3) * ceil_div(f.width, 3) + kCostOfAPoint * channels) *
      WideConvolution::kPoints / 9;
  int best = 0;
  for (const int side : kSides) {
    if (std::max(f.height, f.width) > side - 4) continue;
    const double frequencies = count_frequencies(side);
    const double cost = frequencies * (4 * weights + kCostOfAFrequency * channels) /
                        ((side - f.height + 1) * (side - f.width + 1));
    // Larger tiles lose more at an image's edges, and take more memory.
    if (cost * 1.2 < least && frequencies * weights * 2 * sizeof(float) <= most_bytes(f))
      least = cost, best = side;
  }
  return best;
}

FftConvolution::FftConvolution(const Filters& f)
    : TiledConvolution(f), side_(side_for(f)), made_{side_ - f.height + 1, side_ - f.width + 1} {
  const int64_t inputs = f.inputs_a_group, count = count_frequencies(side_);
  const int64_t each = PackedMatrix::room_for(inputs, 2 * f.outputs) / sizeof(float);
  room_ = Bytes(count * each * sizeof(float));
  const Matrix slabs{room_.as<float>(), each};

  // One input's filters are transformed as an image, whose channels are the outputs.
  const Scratch<float> taps(f.taps() * f.outputs);
  const std::vector<float> zeros(f.outputs);
  const ConvAxis down{f.height, 1, 1, 1, 0, 0, f.height}, across{f.width, 1, 1, 1, 0, 0, f.width};
  const Function scaled{Function::kIdentity, 1, 0, 0, 1, 1.f / (4 * side_ * side_)};
  const ConvRows job{down, across, {taps.data(), f.width, f.outputs, f.height}, {}, {}, scaled,
                     {},   {}};
  const Spectra spectra(1, count, f.outputs);
  const Spectrum spectrum = spectra.of(0);
  for (int64_t input = 0; input < inputs; ++input) {
    copy({const_cast<float*>(f.weights) + input * f.taps(), 1, inputs * f.taps()},
         {taps.data(), f.outputs}, {f.taps(), f.outputs});
    to_spectrum_of(side_)(job, 0, 0, zeros.data(), f.outputs, spectrum);
    for (const bool is_imaginary : {false, true}) {
      apply(scaled, {spectrum.row(0, is_imaginary), 2 * spectrum.row_step},
            slabs.from(0, (2 * input + is_imaginary) * f.outputs), {count, f.outputs});
    }
  }
  const Scratch<float> plain(inputs * 2 * f.outputs);
  for (int64_t i = 0; i < count; ++i) {
    std::copy_n(slabs.row(i), inputs * 2 * f.outputs, plain.data());
    frequencies_.emplace_back(inputs, 2 * f.outputs, Precision::kFloat32, slabs.row(i))
        .pack({plain.data(), 2 * f.outputs}, nullptr);
  }
}

void FftConvolution::multiply_frequency(int64_t frequency, int64_t tiles, Spectrum first_x,
                                        int64_t x_step, Spectrum first_y, int64_t y_step) const {
  constexpr int64_t kOneSegment = 0, kTilesAtOnce = 24;
  const PackedMatrix& weights = frequencies_[frequency];
  const int64_t outputs = bias_.size(), step = pixel_step_for(2 * outputs);
  const Scratch<float> room(2 * kTilesAtOnce * step);
  const Matrix products{room.data(), step};
  const float* rows[2 * kTilesAtOnce];
  for_each_block({0, tiles}, kTilesAtOnce, [&](Range some) {
    for (int64_t i = 0; i < 2 * some.size(); ++i)
      rows[i] = first_x.row(frequency, i % 2) + (some.begin + i / 2) * x_step;
    for (int64_t i = 0; i < 2 * some.size(); ++i) {  // the next frequency's
      for (int64_t k = 0; k < weights.depth(); k += 16)
        __builtin_prefetch(rows[i] + 2 * first_x.row_step + k, 0, 2);
    }
    multiply({rows, 2 * some.size(), &kOneSegment, 1, weights.depth()}, weights,
             weights.all_panels(), {products, {}, {}});
    const auto part = [&](bool is_imaginary) {
      return Matrix{first_y.row(frequency, is_imaginary), y_step}.from(some.begin, 0);
    };
    PADDLE_EXT_FOR_ACTIVE_ISA(join_products)(products, {some.size(), outputs}, part(false),
                                             part(true));
  });
}

void FftConvolution::run_tiles(const ConvRows& job, Range tiles, int64_t at_once,
                               Callback<void(int64_t)> spoil) const {
  const int64_t inputs = zeros_.size(), outputs = bias_.size(), count = frequencies_.size();
  const int64_t across = count_tiles(job.width.out, made_.columns),
                most = std::min(tiles.size(), at_once);
  const Spectra x(most, count, inputs), y(most, count, outputs);
  const auto top_of = [&](int64_t tile) { return start_of(tile / across, made_.rows); };
  const auto left_of = [&](int64_t tile) { return start_of(tile % across, made_.columns); };
  for_each_block(tiles, most, [&](Range block) {
    const double transforming = 100.0 * block.size() * count,
                 multiplying = 4.0 * (block.size() + cost_of_reading()) * count;
    in_parallel(block.size(), transforming * inputs, [&](Range own) {
      for (int64_t i = own.begin, tile = block.begin + i; i < own.end; ++i, ++tile)
        to_spectrum_of(side_)(job, top_of(tile), left_of(tile), zeros_.data(), inputs, x.of(i));
    });
    in_parallel(count, multiplying * inputs * outputs, [&](Range own) {
      for (int64_t frequency = own.begin; frequency < own.end; ++frequency)
        multiply_frequency(frequency, block.size(), x.of(0), x.tile_step(), y.of(0), y.tile_step());
    });
    in_parallel(block.size(), transforming * outputs, [&](Range own) {
      for (int64_t i = own.begin, tile = block.begin + i; i < own.end; ++i, ++tile) {
        if (!from_spectrum_of(side_)(job, top_of(tile), left_of(tile), made_, bias_.data(), outputs,
                                     y.of(i)))
          spoil(top_of(tile));
      }
    });
  });
}

void FftConvolution::run(const ConvRows& job) const {
  const int64_t height = job.height.out, pixels = height * job.width.out;
  assert(job.rows.size() == height && job.x.rows_held == job.height.in);
  const int64_t tiles = count_tiles(job.width.out, made_.columns) * count_tiles(height, made_.rows);
  const double directly = double(pixels) * weight_count(), by_fft = 4.0 * frequencies_.size() *
                                                                    (tiles + cost_of_reading()) *
                                                                    zeros_.size() * bias_.size();
  if (directly <= by_fft) return run_directly(job, job.rows);
  const int64_t at_once = stays_in_cache() ? 6 : 24 * std::min(thread_count(), 4);
  share_tiles(
      job, {0, tiles}, by_fft, !stays_in_cache(),
      [&](Range own, Callback<void(int64_t)> spoil) { run_tiles(job, own, at_once, spoil); });
}

}  // namespace paddle_ext::cpu
