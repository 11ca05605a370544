// The kernels of sampling.h.

#include "cpu/norm/long_sums_simd.h"
#include "cpu/simd/floats.h"

constexpr int64_t kMostInFloat32 = 256;  // a total of more would lose digits

PADDLE_EXT_INLINE Lanes sum_of_many(const float* first, int64_t left, Range rows, int64_t row_step,
                                    Range columns, int64_t column_step) {
  Sum sum;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for (int64_t column = columns.begin; column < columns.end; ++column) {
      sum.recent = load_some(first + row * row_step + column * column_step, left);
      sum.carry();
    }
  }
  return __builtin_convertvector(sum.total, Lanes);
}

template <bool kTakesMax>
void pool(Image x, int64_t channels, Window down, const std::vector<Window>& across, Matrix out) {
  const int64_t row_step = x.width * x.pixel_step;
  for (size_t pixel = 0; pixel < across.size(); ++pixel) {
    const Range columns = across[pixel].inputs;
    const float divisor = down.divisor * across[pixel].divisor;
    for (int64_t i = 0, left = channels; left > 0; i += kWidth, left -= kWidth) {
      if (!kTakesMax && down.inputs.size() * columns.size() > kMostInFloat32) {
        store_some(
            out.row(pixel) + i, left,
            sum_of_many(x.data + i, left, down.inputs, row_step, columns, x.pixel_step) / divisor);
        continue;
      }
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

// A photograph, a mask or a flow field would leave most of a vector empty, and partial stores are
// slow.
constexpr int64_t kMostThinChannels = 3;

template <bool kBlends, int kChannels>
void resize_thin(Image x, Blend down, const std::vector<Blend>& across, Matrix out) {
  const float *const upper = x.row(down.first), *const lower = x.row(down.second);
  const auto mix = [](float a, float b, float weight) { return a * (1 - weight) + b * weight; };
  float* to = out.data;
  for (const Blend at : across) {
    const int64_t first = at.first * x.pixel_step, second = at.second * x.pixel_step;
#pragma GCC unroll 4
    for (int i = 0; i < kChannels; ++i) {
      to[i] = kBlends ? mix(mix(upper[first + i], upper[second + i], at.weight),
                            mix(lower[first + i], lower[second + i], at.weight), down.weight)
                      : upper[first + i];
    }
    to += out.row_step;
  }
}

template <bool kBlends>
void resize(Image x, int64_t channels, Blend down, const std::vector<Blend>& across, Matrix out) {
  if (channels <= kMostThinChannels) {
    return with_constant<kMostThinChannels>(
        channels, [&](auto count) { resize_thin<kBlends, count>(x, down, across, out); });
  }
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

PADDLE_EXT_INLINE void add_some(float* to, int64_t count, Lanes value) {
  store_some(to, count, load_some(to, count) + value);
}

void unpool(bool takes_max, Image x, Image dx, int64_t channels, Window down,
            const std::vector<Window>& across, Matrix dy) {
  for (size_t pixel = 0; pixel < across.size(); ++pixel) {
    const auto for_each_input = [&](Image image, const auto& body) PADDLE_EXT_INLINE_LAMBDA {
      int index = 0;
      for (int64_t row = down.inputs.begin; row < down.inputs.end; ++row) {
        for (int64_t column = across[pixel].inputs.begin; column < across[pixel].inputs.end;
             ++column)
          body(image.data + (row * image.width + column) * image.pixel_step, index++);
      }
    };
    for (int64_t i = 0, left = channels; left > 0; i += kWidth, left -= kWidth) {
      Lanes owed = load_some(dy.row(pixel) + i, left), best = splat(-INFINITY);
      Mask<float> holder{};
      if (takes_max) {
        for_each_input(x, [&](const float* from, int index) PADDLE_EXT_INLINE_LAMBDA {
          const Lanes value = load_some(from + i, left);
          holder = value > best ? splat(index) : holder, best = at_least(best, value);
        });
      } else {
        owed /= float(down.divisor * across[pixel].divisor);
      }
      for_each_input(dx, [&](float* to, int index) PADDLE_EXT_INLINE_LAMBDA {
        add_some(to + i, left, takes_max ? keep<float>(holder == index, owed) : owed);
      });
    }
  }
}

void unblend(bool blends, Image dx, int64_t channels, Blend down, const std::vector<Blend>& across,
             Matrix dy) {
  for (size_t pixel = 0; pixel < across.size(); ++pixel) {
    const Blend at = across[pixel];
    for (int corner = 0; corner < (blends ? 4 : 1); ++corner) {
      const float weight = !blends ? 1
                                   : (corner % 2 ? at.weight : 1 - at.weight) *
                                         (corner / 2 ? down.weight : 1 - down.weight);
      float* const to = dx.row(corner / 2 ? down.second : down.first) +
                        (corner % 2 ? at.second : at.first) * dx.pixel_step;
      for (int64_t i = 0, left = channels; left > 0; i += kWidth, left -= kWidth)
        add_some(to + i, left, load_some(dy.row(pixel) + i, left) * weight);
    }
  }
}

// From a grid's coordinate to one in pixels. What lies far outside is brought near.
PADDLE_EXT_INLINE float place_of(const GridRules& rules, float point, float size) {
  float place =
      rules.aligns_corners ? (point + 1) * ((size - 1) / 2) : (point + 1) * (size / 2) - 0.5f;
  if (rules.outside == GridRules::kReflection) {
    const float margin = rules.aligns_corners ? 0 : 0.5f, period = 2 * (size - 1 + 2 * margin);
    const float within = period > 0 ? std::fmod(std::abs(place + margin), period) : 0;
    place = std::min(within, period - within) - margin;
  }
  const float beyond = rules.outside == GridRules::kZeros ? 2 : 0;
  return std::min(std::max(place, -beyond), size - 1 + beyond);
}

// For a place that may be NaN, or have corners outside the image.
[[gnu::noinline]] void sample_anywhere(const GridRules& rules, Image x, int64_t channels,
                                       float across, float down, float* out) {
  if (std::isnan(across + down)) return void(std::fill_n(out, channels, NAN));
  const auto nearest = [&](float place) PADDLE_EXT_INLINE_LAMBDA {
    return rules.rounds_ties_away ? std::round(place) : std::nearbyint(place);
  };
  if (rules.is_nearest) across = nearest(across), down = nearest(down);
  const int64_t left = std::floor(across), top = std::floor(down);
  const float* sources[4];
  float weights[4];
  int count = 0;
  for (int corner = 0; corner < (rules.is_nearest ? 1 : 4); ++corner) {
    const uint64_t row = top + corner / 2, column = left + corner % 2;
    if (row >= uint64_t(x.rows_held) || column >= uint64_t(x.width)) continue;
    sources[count] = x.data + (row * x.width + column) * x.pixel_step;
    weights[count++] = (corner % 2 ? across - left : left + 1 - across) *
                       (corner / 2 ? down - top : top + 1 - down);
  }
  for (int64_t i = 0, rest = channels; rest > 0; i += kWidth, rest -= kWidth) {
    Lanes value{};
    for (int k = 0; k < count; ++k)
      value = multiply_add(load_some(sources[k] + i, rest), splat(weights[k]), value);
    store_some(out + i, rest, value);
  }
}

// Bilinear, between four pixels of the image. kChannels is 0 if there are many.
template <int kChannels>
PADDLE_EXT_INLINE void sample_inside(Image x, int64_t channels, float across, float down,
                                     float* out) {
  const int64_t left = across, top = down, step = x.pixel_step;
  const float *const upper = x.data + (top * x.width + left) * step, *const lower =
                                                                         upper + x.width * step;
  const float east = across - left, south = down - top, west = 1 - east, north = 1 - south;
  const auto blend = [=](const auto& read) PADDLE_EXT_INLINE_LAMBDA {
    return (read(upper) * (west * north) + read(upper + step) * (east * north)) +
           (read(lower) * (west * south) + read(lower + step) * (east * south));
  };
#pragma GCC unroll 4
  for (int i = 0; i < kChannels; ++i) out[i] = blend([=](const float* pixel) { return pixel[i]; });
  for (int64_t i = 0, rest = channels; !kChannels && rest > 0; i += kWidth, rest -= kWidth) {
    store_some(out + i, rest, blend([=](const float* pixel) PADDLE_EXT_INLINE_LAMBDA {
                 return load_some(pixel + i, rest);
               }));
  }
}

template <int kChannels>
void sample_as(const GridRules rules, Image x, Matrix points, Matrix out, Extent extent) {
  const float width = x.width, height = x.rows_held;
  // Past 2^24, a side's last pixel has no float of its own.
  const bool can_blend = !rules.is_nearest && std::max(width, height) < 1 << 24;
  for (int64_t pixel = 0; pixel < extent.rows; ++pixel) {
    const float across = place_of(rules, points.row(pixel)[0], width),
                down = place_of(rules, points.row(pixel)[1], height);
    if (can_blend && across >= 0 && across < width - 1 && down >= 0 && down < height - 1) {
      sample_inside<kChannels>(x, extent.columns, across, down, out.row(pixel));
    } else {
      sample_anywhere(rules, x, extent.columns, across, down, out.row(pixel));
    }
  }
}

void sample(const GridRules& rules, Image x, Matrix points, Matrix out, Extent extent) {
  if (extent.columns > kMostThinChannels) return sample_as<0>(rules, x, points, out, extent);
  with_constant<kMostThinChannels>(
      extent.columns, [&](auto count) { sample_as<count>(rules, x, points, out, extent); });
}

void unsample(const GridRules& rules, Image x, Image dx, Matrix points, Matrix dpoints, Matrix dy,
              Extent extent) {
  for (int64_t pixel = 0; pixel < extent.rows; ++pixel) {
    const float across = place_of(rules, points.row(pixel)[0], x.width),
                down = place_of(rules, points.row(pixel)[1], x.rows_held);
    const bool is_nan = std::isnan(across + down);
    const int64_t left = is_nan ? -2 : std::floor(across), top = is_nan ? -2 : std::floor(down);
    float dacross = is_nan ? NAN : 0, ddown = dacross;
    for (int corner = 0; corner < 4; ++corner) {
      const uint64_t row = top + corner / 2, column = left + corner % 2;
      if (row >= uint64_t(x.rows_held) || column >= uint64_t(x.width)) continue;
      const float wide = corner % 2 ? across - left : left + 1 - across,
                  high = corner / 2 ? down - top : top + 1 - down;
      const int64_t at = row * x.width + column;
      Lanes dot{};
      for (int64_t i = 0, rest = extent.columns; rest > 0; i += kWidth, rest -= kWidth) {
        const Lanes owed = load_some(dy.row(pixel) + i, rest);
        dot = multiply_add(owed, load_some(x.data + at * x.pixel_step + i, rest), dot);
        add_some(dx.data + at * dx.pixel_step + i, rest, owed * (wide * high));
      }
      const float total = sum_of_lanes<float>(dot);
      dacross += total * (corner % 2 ? high : -high), ddown += total * (corner / 2 ? wide : -wide);
    }
    dpoints.row(pixel)[0] = dacross * (x.width - rules.aligns_corners) / 2;
    dpoints.row(pixel)[1] = ddown * (x.rows_held - rules.aligns_corners) / 2;
  }
}

void weigh(Image x, int64_t channels, Taps down, Taps across, float* out) {
  for (int64_t i = 0, left = channels; left > 0; i += kWidth, left -= kWidth) {
    Lanes total{};
    for (int64_t row = down.inputs.begin; row < down.inputs.end; ++row) {
      const float* const line = x.row(row) + i;
      Lanes sum{};
      for (int64_t column = across.inputs.begin; column < across.inputs.end; ++column) {
        sum = multiply_add(load_some(line + column * x.pixel_step, left),
                           splat(across.weights[column]), sum);
      }
      total = multiply_add(sum, splat(down.weights[row]), total);
    }
    store_some(out + i, left, total);
  }
}
