// The transforms of one tile of fft_convolution.h, a vector of channels at a time. The last vector
// overlaps its neighbour. Two real rows go through one complex transform, as its two parts.

#include "cpu/simd/activations.h"

struct Complex {
  Lanes re, im;
};

PADDLE_EXT_INLINE Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
PADDLE_EXT_INLINE Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
// The transform of swapped parts, swapped again, is the inverse transform.
PADDLE_EXT_INLINE Complex swapped(Complex a) { return {a.im, a.re}; }

// Makes (a + w b, a - w b), where w is e^(-2 pi i kTurn / kCount).
template <int kTurn, int kCount>
PADDLE_EXT_INLINE void butterfly(Complex& a, Complex& b) {
  constexpr double kAngle = -2 * M_PI * kTurn / kCount;
  constexpr float kCosine = __builtin_cos(kAngle), kTangent = __builtin_tan(kAngle);
  const Complex own = a;
  if constexpr (kTurn == 0 || 4 * kTurn == kCount) {
    const Complex turned = kTurn == 0 ? b : Complex{b.im, -b.re};
    a = own + turned, b = own - turned;
  } else {  // with the cosine taken out, it is six fused multiply-adds
    const Lanes re = multiply_add(b.im, splat(-kTangent), b.re),
                im = multiply_add(b.re, splat(kTangent), b.im);
    a = {multiply_add(re, splat(kCosine), own.re), multiply_add(im, splat(kCosine), own.im)};
    b = {multiply_add(re, splat(-kCosine), own.re), multiply_add(im, splat(-kCosine), own.im)};
  }
}

template <int kCount, size_t... kTurn>
PADDLE_EXT_INLINE void join_halves(Complex* out, std::index_sequence<kTurn...>) {
  (butterfly<kTurn, kCount>(out[kTurn], out[kTurn + kCount / 2]), ...);
}

// By decimation in time, of get(first), get(first + kStep), ...
template <int kCount, int kStep = 1, class Get>
PADDLE_EXT_INLINE void transform(const Get& get, Complex* out, int first = 0) {
  if constexpr (kCount == 1) {
    out[0] = get(first);
  } else if constexpr (kCount == 3) {
    constexpr float kSine = 0.866025404f;
    const Complex a = get(first), b = get(first + kStep), c = get(first + 2 * kStep);
    const Complex sum = b + c, apart = b - c;
    const Complex middle{multiply_add(sum.re, splat(-0.5f), a.re),
                         multiply_add(sum.im, splat(-0.5f), a.im)};
    out[0] = a + sum;
    out[1] = {multiply_add(apart.im, splat(kSine), middle.re),
              multiply_add(apart.re, splat(-kSine), middle.im)};
    out[2] = {multiply_add(apart.im, splat(-kSine), middle.re),
              multiply_add(apart.re, splat(kSine), middle.im)};
  } else {
    transform<kCount / 2, 2 * kStep>(get, out, first);
    transform<kCount / 2, 2 * kStep>(get, out + kCount / 2, first + kStep);
    join_halves<kCount>(out, std::make_index_sequence<kCount / 2>{});
  }
}

// Channels go through both passes a few cache lines at a time, so the second finds them in cache.
constexpr int64_t kChannelsAPass = 64;

template <class Body>
PADDLE_EXT_INLINE void for_each_pass(int64_t channels, const Body& body) {
  for (int64_t first = 0; first < channels;) {
    const int64_t end =
        channels - first < kChannelsAPass + kWidth ? channels : first + kChannelsAPass;
    body(std::exchange(first, end), end);
  }
}

PADDLE_EXT_INLINE void fetch(const float* at, int64_t ahead = 0) {
  prefetch<Cache::kL2>(reinterpret_cast<uintptr_t>(at) + ahead * sizeof(float));
}

// The lines of the next pass. They lie a pixel apart, which the processor would not foresee.
PADDLE_EXT_INLINE void fetch_next_pass(const float* at) {
  prefetch<Cache::kL2>(reinterpret_cast<uintptr_t>(at) + kChannelsAPass * sizeof(float));
}

// Down each column of a spectrum, in place. `channel` counts whole vectors of the padded rows.
template <int kSide, bool kIsInverse>
[[gnu::noinline]] void transform_columns(Spectrum spectrum, int64_t first, int64_t end) {
  for (int column = 0; column <= kSide / 2; ++column) {
    for (int64_t channel = first; channel < end; channel += kWidth) {
      float* const top = spectrum.row(column * kSide, false) + channel;
      const auto part = [=](int row, bool is_imaginary) PADDLE_EXT_INLINE_LAMBDA {
        return top + (2 * row + (is_imaginary != kIsInverse)) * spectrum.row_step;
      };
      Complex out[kSide];
      transform<kSide>(
          [=](int row) PADDLE_EXT_INLINE_LAMBDA {
            if constexpr (kIsInverse) {  // the forward one finds its rows in cache
              const bool is_imaginary = channel / kWidth % 2;  // two vectors may share a line
              fetch(part(row + kSide, is_imaginary));
              if constexpr (kVectorBytes == 64) fetch(part(row + kSide, !is_imaginary));
            }
            return Complex{load(part(row, false)), load(part(row, true))};
          },
          out);
#pragma GCC unroll 32
      for (int row = 0; row < kSide; ++row)
        store(part(row, false), out[row].re), store(part(row, true), out[row].im);
    }
  }
}

// Of the inputs under the tile whose corner is the output (top, left). It comes out doubled.
template <int kSide>
void to_spectrum(const ConvRows& job, int64_t top, int64_t left, const float* zeros,
                 int64_t channels, Spectrum spectrum) {
  for_each_pass(channels, [&](int64_t first, int64_t end) {
    for (int row = 0; row < kSide; row += 2) {
      const float* pixels[2][kSide];
      for (int i = 0; i < 2; ++i) {
        const uint64_t y = top + (row + i) * job.height.dilation - job.height.pad_before;
        const float* const line = y < uint64_t(job.height.in) ? job.x.row(y) : nullptr;
        for (int j = 0; j < kSide; ++j) {
          const uint64_t x = left + j * job.width.dilation - job.width.pad_before;
          pixels[i][j] = line && x < uint64_t(job.width.in) ? line + x * job.x.pixel_step : zeros;
        }
      }
      for (int64_t next = first; next < end; next += kWidth) {
        const int64_t channel = std::min(next, end - kWidth);
        Complex both[kSide];
        transform<kSide>(
            [&](int j) PADDLE_EXT_INLINE_LAMBDA {
              fetch_next_pass(pixels[next / kWidth % 2][j] + channel);
              return Complex{load(pixels[0][j] + channel), load(pixels[1][j] + channel)};
            },
            both);
#pragma GCC unroll 32
        for (int column = 0; column <= kSide / 2; ++column) {
          const Complex a = both[column], b = both[(kSide - column) % kSide];
          float* const to = spectrum.row(column * kSide + row, false) + channel;
          const int part = kVectorBytes < 64 ? next / kWidth % 2 * 2 : 0;
#pragma GCC unroll 4
          for (int i = 0; i < (kVectorBytes < 64 ? 2 : 4); ++i)
            fetch(to, (4 + part + i) * spectrum.row_step);
          store(to, a.re + b.re), store(to + spectrum.row_step, a.im - b.im);
          store(to + 2 * spectrum.row_step, a.im + b.im);
          store(to + 3 * spectrum.row_step, b.re - a.re);
        }
      }
    }
    transform_columns<kSide, false>(spectrum, first, end);
  });
}

// It overwrites the spectrum, and returns whether the tile's sums are finite.
template <int kSide>
bool from_spectrum(const ConvRows& job, int64_t top, int64_t left, Extent made, const float* bias,
                   int64_t channels, Spectrum spectrum) {
  const int64_t spacing = job.width.dilation;
  const int rows = std::min(made.rows, ceil_div(std::max<int64_t>(job.rows.end - top, 0), spacing)),
            columns = std::min(made.columns,
                               ceil_div(std::max<int64_t>(job.width.out - left, 0), spacing));
  const auto line_of = [&](const Image& image, int row) {
    return Matrix{image.row(top + row * spacing) + left * image.pixel_step,
                  spacing * image.pixel_step};
  };
  Lanes total{};
  const Scratch<float> room(2 * kSide * channels);
  const Matrix sums{room.data(), channels};
  transform_columns<kSide, true>(spectrum, 0, channels);
  for (int row = 0; row < rows && columns > 0; row += 2) {
    for (int64_t next = 0; next < channels; next += kWidth) {
      const int64_t channel = std::min(next, channels - kWidth);
      Complex both[kSide];
      transform<kSide>(
          [&](int column) PADDLE_EXT_INLINE_LAMBDA {
            const bool is_mirrored = column > kSide / 2;
            const float* const from =
                spectrum.row((is_mirrored ? kSide - column : column) * kSide + row, false) +
                channel;
            const auto part = [=](int i) PADDLE_EXT_INLINE_LAMBDA {
              return load(from + i * spectrum.row_step);
            };
            return swapped(is_mirrored ? Complex{part(0) + part(3), part(2) - part(1)}
                                       : Complex{part(0) - part(3), part(1) + part(2)});
          },
          both);
      total += both[0].re + both[0].im;
      const Lanes shift = load(bias + channel);
#pragma GCC unroll 32
      for (int j = 0; j < kSide; ++j) {
        store(sums.row(j) + channel, both[j].im + shift);
        store(sums.row(kSide + j) + channel, both[j].re + shift);
      }
    }
    for (int i = 0; i < 2 && row + i < rows; ++i) {
      const Matrix own = sums.from(i * kSide, 0);
      if (job.addend.data)
        combine(Operator::kAdd, own, line_of(job.addend, row + i), own, {columns, channels});
      apply(job.function, own, line_of(job.y, row + i), {columns, channels});
    }
  }
  return std::isfinite(sum_of_lanes<float>(total));
}

// From the products of each tile's two rows with [real | imaginary] weights, to one complex
// product.
void join_products(Matrix products, Extent extent, Matrix re, Matrix im) {
  const int64_t channels = extent.columns, next_frequency = 2 * (im.data - re.data);
  for (int64_t tile = 0; tile < extent.rows; ++tile) {
    const float *const of_real = products.row(2 * tile), *const of_imaginary =
                                                             products.row(2 * tile + 1);
    for (int64_t next = 0; next < channels; next += kWidth) {
      const int64_t i = std::min(next, channels - kWidth);
      fetch(re.row(tile) + i, next_frequency), fetch(im.row(tile) + i, next_frequency);
      // A correlation takes the weights' conjugate.
      store(re.row(tile) + i, load(of_real + i) + load(of_imaginary + channels + i));
      store(im.row(tile) + i, load(of_imaginary + i) - load(of_real + channels + i));
    }
  }
}
