// The kernels of batch_norm.h, each for one channel.

#include "cpu/norm/long_sums_simd.h"
#include "cpu/simd/activations.h"

template <class Body>
PADDLE_EXT_INLINE void with_activation(const Function& f, const Body& body) {
  if (f.kind == Function::kIdentity) return body(Activation<Function::kIdentity>{f});
  if (f.kind == Function::kHardSwish) return body(Activation<Function::kHardSwish>{f});
  if (f.kind == Function::kSwish) return body(Activation<Function::kSwish>{f});
  assert(f.kind == Function::kClamp || f.kind == Function::kHardSigmoid);
  body(Activation<Function::kHardSigmoid>{f});
}

Derivatives derivatives_at(const Function& function, float u) {
  Derivatives found;
  with_activation(function, [&](auto f) PADDLE_EXT_INLINE_LAMBDA {
    found = {f.derivative(splat(u))[0], f.second_derivative(splat(u))[0]};
  });
  return found;
}

// Where a vector lies in every tensor of one shape. `count` is a constant except at a plane's end.
struct Place {
  int64_t offset, count;
  int64_t ahead;  // how far on the walk will be, once a fetch from memory has arrived

  // For a tensor that this pass is the first to touch. A plane is too short for the processor's own
  // prefetcher, and the next one lies a whole image further on.
  PADDLE_EXT_INLINE void fetch(const float* tensor) const {
    prefetch(reinterpret_cast<uintptr_t>(tensor) + (offset + ahead) * sizeof(float));
  }
  PADDLE_EXT_INLINE Lanes in(const float* tensor) const {
    return load_some(tensor + offset, count);
  }
  PADDLE_EXT_INLINE void put(float* tensor, Lanes v) const {
    store_some(tensor + offset, count, v);
  }
  PADDLE_EXT_INLINE Lanes only_live(Lanes v) const {
    return count >= kWidth ? v : keep<float>(lane_numbers<float>() < int(count), v);
  }
};

// Calls body(place) for each vector of a channel, and then() after every few.
template <class Body, class Then>
PADDLE_EXT_INLINE void walk(const BatchNorm& norm, int64_t channel, const Body& body,
                            const Then& then) {
  constexpr int64_t kStretch = 32 * kWidth, kAhead = 512;
  const int64_t batch = norm.batch, pixels = norm.pixels;
  for (int64_t image = 0; image < batch; ++image) {
    int64_t at = norm.plane(image, channel);
    const int64_t next =
        image + 1 < batch ? norm.plane(image + 1, channel) : norm.plane(0, channel + 1);
    for (const int64_t end = at + pixels; at < end; then()) {
      const int64_t stop = std::min(at + kStretch, end);
      // Small planes are fetched a channel ahead, since all of a channel is in cache together.
      const int64_t ahead = pixels <= kAhead       ? pixels
                            : stop + kAhead <= end ? kAhead
                                                   : next - end + kAhead;
      for (; at + kWidth <= stop; at += kWidth) body(Place{at, kWidth, ahead});
      if (at < stop) body(Place{at, (stop - at) % kWidth, ahead});
      at = stop;
    }
  }
}

template <class Body>
PADDLE_EXT_INLINE void walk(const BatchNorm& norm, int64_t channel, const Body& body) {
  walk(norm, channel, body, [] {});
}

// The sums of a and of a * b, where terms(place) gives {a, b}.
template <class Terms>
PADDLE_EXT_INLINE std::pair<double, double> sum_channel(const BatchNorm& norm, int64_t channel,
                                                        const Terms& terms) {
  Sum plain, products;
  walk(
      norm, channel,
      [&](Place place) PADDLE_EXT_INLINE_LAMBDA {
        const auto [a, b] = terms(place);
        plain.recent += place.only_live(a);
        products.recent += place.only_live(a * b);
      },
      [&]() PADDLE_EXT_INLINE_LAMBDA { plain.carry(), products.carry(); });
  return {plain.result(), products.result()};
}

struct TwoTerms {
  Lanes a, b;
};

std::pair<double, double> sum_deviations(const BatchNorm& norm, int64_t channel, const float* x,
                                         float centre) {
  return sum_channel(norm, channel, [=](Place place) PADDLE_EXT_INLINE_LAMBDA {
    place.fetch(x);
    const Lanes deviation = place.in(x) - centre;
    return TwoTerms{deviation, deviation};
  });
}

// u, from x - mean.
struct Affine {
  float mean, gain, bias;

  Affine(const BatchNorm& norm, int64_t c)
      : mean(norm.mean[c]),
        gain(norm.scale_used[c] * norm.inverse_deviation[c]),
        bias(norm.bias_used[c]) {}
  PADDLE_EXT_INLINE Lanes operator()(Lanes deviation) const {
    return multiply_add(deviation, splat(gain), splat(bias));
  }
};

void normalise(const BatchNorm& norm, int64_t channel, const float* x, float* y) {
  const Affine affine(norm, channel);
  with_activation(norm.activation, [&](auto f) PADDLE_EXT_INLINE_LAMBDA {
    walk(norm, channel, [=](Place place) PADDLE_EXT_INLINE_LAMBDA {
      place.fetch(x), place.fetch(y);
      place.put(y, f.value(affine(place.in(x) - affine.mean)));
    });
  });
}

// Writes du unless it is null. Returns the sums of du and of du * (x - mean).
std::pair<double, double> pass_activation(const BatchNorm& norm, int64_t channel, const float* x,
                                          const float* dy, float* du) {
  const Affine affine(norm, channel);
  std::pair<double, double> sums;
  with_activation(norm.activation, [&](auto f) PADDLE_EXT_INLINE_LAMBDA {
    sums = sum_channel(norm, channel, [=](Place place) PADDLE_EXT_INLINE_LAMBDA {
      place.fetch(x), place.fetch(dy), place.fetch(du);
      const Lanes deviation = place.in(x) - affine.mean;
      const Lanes gradient = place.in(dy) * f.derivative(affine(deviation));
      if (du) place.put(du, gradient);
      return TwoTerms{gradient, deviation};
    });
  });
  return sums;
}

// Turns du into dx = (du - offset - slope * (x - mean)) * gain.
void pass_norm(const BatchNorm& norm, int64_t channel, const float* x, float offset, float slope,
               float* du) {
  const float mean = norm.mean[channel],
              gain = norm.scale[channel] * norm.inverse_deviation[channel];
  if (!norm.uses_batch_statistics) {  // an infinite x must not reach dx
    return walk(norm, channel,
                [=](Place place) PADDLE_EXT_INLINE_LAMBDA { place.put(du, place.in(du) * gain); });
  }
  walk(norm, channel, [=](Place place) PADDLE_EXT_INLINE_LAMBDA {
    const Lanes deviation = place.in(x) - mean;
    place.put(du, multiply_add(deviation, splat(-slope), place.in(du) - offset) * gain);
  });
}
