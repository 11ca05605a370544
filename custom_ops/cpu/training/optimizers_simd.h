// The kernels of optimizers.h, each for a stretch of one parameter.

#include "cpu/norm/long_sums_simd.h"
#include "cpu/simd/floats.h"

double sum_squares(const float* x, int64_t count) {
  constexpr int64_t kShortSum = 16 * kWidth;
  Sum sum;
  for (int64_t first = 0; first < count; first += kShortSum, sum.carry()) {
    for (int64_t i = first; i < std::min(first + kShortSum, count); i += kWidth) {
      const Lanes value = load_some(x + i, count - i);
      sum.recent = multiply_add(value, value, sum.recent);
    }
  }
  return sum.result();
}

template <ParameterUpdate::Rule kRule>
void update_by(const ParameterUpdate p, const Scaling scaling, Range stretch) {
  const float correction = kRule == p.kAdam ? std::sqrt(1 - *p.beta2_power) : 1;
  const float rate = kRule == p.kAdam ? p.rate * correction / (1 - *p.beta1_power) : p.rate;
  const float shrinkage = p.rate * p.decoupled_decay, epsilon = p.epsilon * correction;
  for (int64_t i = stretch.begin; i < stretch.end; i += kWidth) {
    const auto get = [=](const float* from)
                         PADDLE_EXT_INLINE_LAMBDA { return load_some(from + i, stretch.end - i); };
    const auto put = [=](float* to, Lanes value) PADDLE_EXT_INLINE_LAMBDA {
      store_some(to + i, stretch.end - i, value);
      return value;
    };
    Lanes w = get(p.weights);
    Lanes g = clamped(get(p.gradients) * scaling.gain, splat(scaling.low), splat(scaling.high));
    if (scaling.is_stored) put(p.gradients, g);
    if (p.l1 != 0) g += keep<float>(w > 0, splat(p.l1)) - keep<float>(w < 0, splat(p.l1));
    if (p.l2 != 0) g += w * p.l2;
    if constexpr (kRule == ParameterUpdate::kAdam) {
      const Lanes first = put(p.first, p.beta1 * get(p.first) + (1 - p.beta1) * g),
                  second = put(p.second, p.beta2 * get(p.second) + (1 - p.beta2) * g * g);
      if (shrinkage != 0) w -= w * shrinkage;
      g = first / (square_root(second) + epsilon);
    } else if constexpr (kRule != ParameterUpdate::kSgd) {
      const Lanes velocity = put(p.first, p.beta1 * get(p.first) + g);
      g = kRule == ParameterUpdate::kNesterov ? g + p.beta1 * velocity : velocity;
    }
    put(p.weights, w - rate * g);
  }
}

void update(const ParameterUpdate& p, const Scaling& scaling, Range stretch) {
  with_constant<ParameterUpdate::kAdam + 1>(p.rule + 1, [&](auto number) {
    update_by<ParameterUpdate::Rule(number - 1)>(p, scaling, stretch);
  });
}
