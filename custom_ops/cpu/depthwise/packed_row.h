// The microkernel of PackedDepthwise.

#include "cpu/simd/activations.h"

constexpr int kLongTile = 7, kShortTile = 4;
constexpr int kLongestTile = kVectorRegisters == 32 ? 2 * kLongTile : kLongTile;

// The most padding on either side that a tile tests for. "SAME" pads unevenly under a stride.
constexpr int64_t margin_for(int64_t taps, int64_t stride) { return taps / 2 + stride - 1; }

// One output row.
struct RowJob {
  const ConvAxis& width;
  const float* const* sources;  // the input rows that are not padding
  int64_t source_count, source_step;
  const float *filters, *first_live_tap;
  int64_t filter_step, channels;
  float* out;
  int64_t out_step;
  Epilogue epilogue;
  uintptr_t newest_row = 0;
};

// Calls add_row(sums, source, weights) for each vector of channels and each row of the filter.
template <int kTile, class AddRow>
PADDLE_EXT_INLINE void convolve_channels(const RowJob& job, int64_t column, const AddRow& add_row) {
  const int64_t start = (column * job.width.stride - job.width.pad_before) * job.source_step;
  uintptr_t ahead =
      job.newest_row + (start + (kTile + job.width.taps) * job.source_step) * sizeof(float);
  for (int64_t next = 0, filter = 0; next < job.channels;
       next += kWidth, filter += job.filter_step) {
    const int64_t channel = std::min(next, job.channels - kWidth);
    // The hardware follows too few of the streams that a window makes. Only its last row is new.
#pragma GCC unroll 16
    for (int line = 0; line < (kTile + 1) * kVectorBytes / 64; ++line) {
      prefetch<Cache::kL2>(ahead + line * 64);
    }
    ahead += kTile * kVectorBytes;
    Lanes sums[kTile];
#pragma GCC unroll 16
    for (Lanes& sum : sums) sum = load(job.filters + filter);
    const float* weights = job.first_live_tap + filter;
    for (int64_t row = 0; row < job.source_count; ++row, weights += job.width.taps * kWidth) {
      add_row(sums, Cursor<const float>(job.sources[row], start + channel, job.source_step),
              weights);
    }
    job.epilogue.apply(sums);
    Cursor<float> out(job.out, column * job.out_step + channel, job.out_step);
#pragma GCC unroll 16
    for (const Lanes& sum : sums) store(out.next(), sum);
  }
}

template <int kTile, int kTaps, int kStride>
[[gnu::noinline]] void convolve_tile(const RowJob& job, int64_t column) {
  constexpr int kInputs = (kTile - 1) * kStride + kTaps, kMargin = margin_for(kTaps, kStride);
  const Range live = inside(column * kStride - job.width.pad_before, 1, kInputs, {0, job.width.in});
  assert(live.begin <= kMargin && live.end >= kInputs - kMargin);
  convolve_channels<kTile>(
      job, column, [=](auto& sums, auto source, const float* taps) PADDLE_EXT_INLINE_LAMBDA {
        Lanes weights[kTaps];
#pragma GCC unroll 16
        for (int tap = 0; tap < kTaps; ++tap) weights[tap] = load(taps + tap * kWidth);
#pragma GCC unroll 32
        for (int input = 0; input < kInputs; ++input) {
          const float* const from = source.next();
          const bool is_padding = input < kMargin ? input < live.begin
                                                  : input >= kInputs - kMargin && input >= live.end;
          if (__builtin_expect(is_padding, false)) continue;
          Lanes value = load(from);
          keep_in_register(value);
#pragma GCC unroll 16
          for (int tap = 0; tap < kTaps; ++tap) {
            const int output = (input - tap) / kStride;
            if (input >= tap && (input - tap) % kStride == 0 && output < kTile) {
              sums[output] = multiply_add(value, weights[tap], sums[output]);
            }
          }
        }
      });
}

// Any filter, stride, dilation and padding, with a load and a test for each product.
template <int kTile>
[[gnu::noinline]] void convolve_any_tile(const RowJob& job, int64_t column) {
  const ConvAxis w = job.width;
  convolve_channels<kTile>(
      job, column, [=](auto& sums, auto source, const float* taps) PADDLE_EXT_INLINE_LAMBDA {
        for (int64_t tap = 0; tap < w.taps; ++tap) {
          const Lanes weight = load(taps + tap * kWidth);
#pragma GCC unroll 16
          for (int output = 0; output < kTile; ++output) {
            const int64_t input = output * w.stride + tap * w.dilation;
            if (uint64_t(column * w.stride - w.pad_before + input) >= uint64_t(w.in)) continue;
            sums[output] = multiply_add(load(source.at(input)), weight, sums[output]);
          }
        }
      });
}

using TileKernel = void(const RowJob&, int64_t column);

template <int kTile>
TileKernel* tile_kernel_for(const ConvAxis& w) {
  if (w.dilation == 1 && std::max(w.pad_before, w.pad_after) <= margin_for(w.taps, w.stride)) {
    if (w.taps == 3 && w.stride == 1) return convolve_tile<kTile, 3, 1>;
    if (w.taps == 3 && w.stride == 2) return convolve_tile<kTile, 3, 2>;
    if (w.taps == 5 && w.stride == 1) return convolve_tile<kTile, 5, 1>;
    if (w.taps == 5 && w.stride == 2) return convolve_tile<kTile, 5, 2>;
    if (w.taps == 7 && w.stride == 1) return convolve_tile<kTile, 7, 1>;
  }
  return convolve_any_tile<kTile>;
}

void convolve_rows(const ConvRows& job, int64_t channels, const float* filters) {
  const ConvAxis &h = job.height, &w = job.width;
  TileKernel *const long_tile = tile_kernel_for<kLongTile>(w), *const short_tile =
                                                                   tile_kernel_for<kShortTile>(w);
  TileKernel* const longest_tile = tile_kernel_for<kLongestTile>(w);
  const Scratch<const float*> sources(h.taps);
  RowJob row{w,
             sources.data(),
             0,
             job.x.pixel_step,
             filters,
             nullptr,
             (1 + h.taps * w.taps) * kWidth,
             channels,
             nullptr,
             job.y.pixel_step,
             Epilogue(job.function)};
  for (int64_t y = job.rows.begin; y < job.rows.end; ++y) {
    const int64_t top = y * h.stride - h.pad_before;
    const Range live = inside(top, h.dilation, h.taps, {0, h.in});
    for (int64_t i = 0; i < live.size(); ++i)
      sources[i] = job.x.row(top + (live.begin + i) * h.dilation);
    row.source_count = live.size();
    row.newest_row =
        reinterpret_cast<uintptr_t>(live.size() ? sources[live.size() - 1] : job.x.data);
    row.first_live_tap = filters + (1 + live.begin * w.taps) * kWidth;
    row.out = job.y.row(y);

    // A row's last tile steps back, and computes some pixels again.
    for (int64_t x = 0; x < w.out;) {
      if (w.out - x >= kLongestTile) {
        longest_tile(row, std::exchange(x, x + kLongestTile));
      } else if (w.out >= kLongTile && w.out - x > kShortTile) {
        long_tile(row, std::min(std::exchange(x, x + kLongTile), w.out - kLongTile));
      } else if (w.out >= kShortTile) {
        short_tile(row, std::min(std::exchange(x, x + kShortTile), w.out - kShortTile));
      } else {
        convolve_any_tile<1>(row, x++);
      }
    }
    if (!Epilogue::takes(job.function)) {
      apply(job.function, {row.out, row.out_step}, {row.out, row.out_step}, {w.out, channels});
    }
  }
}
