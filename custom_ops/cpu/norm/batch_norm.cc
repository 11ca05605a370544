#include "cpu/norm/batch_norm.h"

#include "cpu/elementwise/elementwise.h"
#include "cpu/norm/channels.h"

#define PADDLE_EXT_SIMD_SOURCE "cpu/norm/batch_norm_simd.h"
#include "cpu/simd/for_each_isa.h"

namespace paddle_ext::cpu {
namespace {

struct Moments {
  double mean, variance;
};

// Sums of squares lose the variance when they are taken far from the mean. Most channels lie near
// 0 and need one pass. The others are measured again from the mean that it found.
Moments measure(const BatchNorm& norm, int64_t channel, const float* x) {
  constexpr int kMostPasses = 3;
  float centre = 0;
  for (int pass = 1;; ++pass) {
    const auto [sum, squares] = PADDLE_EXT_FOR_ACTIVE_ISA(sum_deviations)(norm, channel, x, centre);
    const double shift = sum / norm.count(), variance = squares / norm.count() - shift * shift;
    const bool is_near = std::isfinite(variance) && shift * shift <= 4 * variance;
    if (is_near || pass == kMostPasses) return {centre + shift, std::max(variance, 0.0)};
    centre += shift;
  }
}

}  // namespace

void batch_norm_forward(const BatchNorm& norm, const RunningStatistics& running, const float* x,
                        float* y) {
  for_each_channel(norm, [&](int64_t c) {
    Moments moments{running.mean[c], running.variance[c]};
    if (norm.uses_batch_statistics) {
      moments = measure(norm, c, x);
      const double old = running.momentum;
      running.mean[c] = old * running.mean[c] + (1 - old) * moments.mean;
      running.variance[c] = old * running.variance[c] + (1 - old) * moments.variance;
    }
    norm.mean[c] = moments.mean, norm.scale_used[c] = norm.scale[c],
    norm.bias_used[c] = norm.bias[c];
    norm.inverse_deviation[c] = 1 / std::sqrt(moments.variance + running.epsilon);
    PADDLE_EXT_FOR_ACTIVE_ISA(normalise)(norm, c, x, y);
  });
}

void batch_norm_backward(const BatchNorm& norm, const float* x, const float* dy,
                         NormGradients<float> out) {
  for_each_channel(norm, [&](int64_t c) {
    const auto [sum, moment] = PADDLE_EXT_FOR_ACTIVE_ISA(pass_activation)(norm, c, x, dy, out.x);
    const double inverse = norm.inverse_deviation[c];
    out.bias[c] = sum, out.scale[c] = moment * inverse;
    if (!out.x) return;
    const double offset = sum / norm.count(), slope = moment * inverse * inverse / norm.count();
    PADDLE_EXT_FOR_ACTIVE_ISA(pass_norm)(norm, c, x, offset, slope, out.x);
  });
}

Derivatives derivatives(const Function& f, float x) {
  return PADDLE_EXT_FOR_ACTIVE_ISA(derivatives_at)(f, x);
}

void activation_forward(const Function& f, const float* x, float* y, int64_t count) {
  for_each_stretch(count, [&](Range part) {
    apply(f, {const_cast<float*>(x) + part.begin}, {y + part.begin}, {1, part.size()});
  });
}

void activation_backward(const Function& f, const float* x, const float* dy, float* dx,
                         int64_t count) {
  for_each_stretch(count, [&](Range part) {
    float zero = 0, one = 1;
    const BatchNorm unit{1, 1, part.size(), &one, &zero, &zero, &one, &one, &zero, false, f};
    const int64_t at = part.begin;
    PADDLE_EXT_FOR_ACTIVE_ISA(pass_activation)(unit, 0, x + at, dy + at, dx + at);
  });
}

}  // namespace paddle_ext::cpu
