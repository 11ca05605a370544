// The kernels of sampling.h.

#include "cpu/simd/floats.h"

template <bool kTakesMax>
void pool(Image x, int64_t channels, Window down, const std::vector<Window>& across, Matrix out) {
  const int64_t row_step = x.width * x.pixel_step;
  for (size_t pixel = 0; pixel < across.size(); ++pixel) {
    const Range columns = across[pixel].inputs;
    const float divisor = down.divisor * across[pixel].divisor;
    for (int64_t i = 0, left = channels; left > 0; i += kWidth, left -= kWidth) {
      Lanes value = splat(kTakesMax ? std::numeric_limits<float>::lowest() : 0);
      for (int64_t row = down.inputs.begin; row < down.inputs.end; ++row) {
        for (int64_t column = columns.begin; column < columns.end; ++column) {
          const Lanes input = load_some(x.data + row * row_step + column * x.pixel_step + i, left);
          value = kTakesMax ? larger(value, input) : value + input;
        }
      }
      store_some(out.row(pixel) + i, left, kTakesMax ? value : value / divisor);
    }
  }
}

template <bool kBlends>
void resize(Image x, int64_t channels, Blend down, const std::vector<Blend>& across, Matrix out) {
  const float *const upper = x.row(down.first), *const lower = x.row(down.second);
  const auto mix = [=](Lanes a, Lanes b, float weight) PADDLE_EXT_INLINE_LAMBDA {
    return multiply_add(b, splat(weight), a * (1 - weight));
  };
  for (size_t pixel = 0; pixel < across.size(); ++pixel) {
    const Blend at = across[pixel];
    for (int64_t i = 0, left = channels; left > 0; i += kWidth, left -= kWidth) {
      const auto read = [&](const float* row, int64_t column) PADDLE_EXT_INLINE_LAMBDA {
        return load_some(row + column * x.pixel_step + i, left);
      };
      Lanes value = read(upper, at.first);
      if constexpr (kBlends) {
        value = mix(mix(value, read(upper, at.second), at.weight),
                    mix(read(lower, at.first), read(lower, at.second), at.weight), down.weight);
      }
      store_some(out.row(pixel) + i, left, value);
    }
  }
}
