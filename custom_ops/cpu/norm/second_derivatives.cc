// The second derivatives of batch_norm.h. Few models take them, so they are plain loops in float64.
#include <cmath>

#include "cpu/norm/channels.h"

namespace paddle_ext::cpu {
namespace {

// P(v) = v - mean(v) - n * mean(v * n), where n is the normalised x. It takes out of a gradient
// what batch statistics absorb, so dx = scale * inverse_deviation * P(du). With fixed ones, P(v) =
// v.
struct Projection {
  double mean = 0, along = 0;

  void add(double v, double n, double weight) { mean += v * weight, along += v * n * weight; }
  double operator()(double v, double n) const { return v - mean - n * along; }
};

}  // namespace

// With `a` the seed of dx, the function to differentiate is <du, t>, where
//   t = gain * P(a) + n * (scale's seed) + (bias's seed).
void batch_norm_double_backward(const BatchNorm& norm, const float* x, const float* dy,
                                NormGradients<const float> seeds, NormGradients<float> out,
                                float* ddy) {
  const auto or_zero = [](const float* seed, int64_t i) { return seed ? seed[i] : 0.0; };
  const double weight = norm.uses_batch_statistics ? 1.0 / norm.count() : 0;
  for_each_channel(norm, [&](int64_t c) {
    const float inverse = norm.inverse_deviation[c], gain = norm.scale[c] * inverse;
    const double scale_seed = or_zero(seeds.scale, c), bias_seed = or_zero(seeds.bias, c);
    const auto each = [&](Callback<void(int64_t, double, Derivatives)> body) {
      for (int64_t image = 0; image < norm.batch; ++image) {
        for (int64_t i = norm.plane(image, c); i < norm.plane(image, c + 1); ++i) {
          const float deviation = x[i] - norm.mean[c];
          body(i, double(deviation) * inverse,
               derivatives(norm.activation,
                           std::fma(deviation, norm.scale_used[c] * inverse, norm.bias_used[c])));
        }
      }
    };

    Projection of_a, of_du, of_bend;
    each([&](int64_t i, double n, Derivatives f) {
      of_a.add(or_zero(seeds.x, i), n, weight);
      of_du.add(dy[i] * f.first, n, weight);
    });

    float* const bends = out.x;  // the gradient of u, by way of f'
    double overlap = 0, dscale = 0, dbias = 0;
    each([&](int64_t i, double n, Derivatives f) {
      const double a = of_a(or_zero(seeds.x, i), n);
      const double t = gain * a + n * scale_seed + bias_seed;
      ddy[i] = t * f.first;
      bends[i] = t * dy[i] * f.second;
      overlap += dy[i] * f.first * a;
      of_bend.add(bends[i], n, weight);
      dscale += bends[i] * n, dbias += bends[i];
    });
    out.scale[c] = dscale + overlap * inverse, out.bias[c] = dbias;

    each([&](int64_t i, double n, Derivatives f) {
      const double a = of_a(or_zero(seeds.x, i), n), du = of_du(dy[i] * f.first, n);
      const double by_statistics = n * overlap * weight + of_a.along * du + of_du.along * a;
      out.x[i] = gain * of_bend(bends[i], n) + inverse * (scale_seed * du - gain * by_statistics);
    });
  });
}

void activation_double_backward(const Function& function, const float* x, const float* dy,
                                const float* seed, float* dx, float* ddy, int64_t count) {
  for_each_stretch(count, [&](Range part) {
    for (int64_t i = part.begin; i < part.end; ++i) {
      const Derivatives f = derivatives(function, x[i]);
      dx[i] = seed[i] * f.second * dy[i], ddy[i] = seed[i] * f.first;
    }
  });
}

}  // namespace paddle_ext::cpu
