// One step of SGD, Momentum or Adam over all of a model's parameters, by Paddle's formulas.
//
//   gradient --> clip --> + l1 * sign(w) + l2 * w --> moments --> w
//
// Each number is read and written once. Only a clip by norm needs a pass of its own beforehand.
#pragma once

#include <cstdint>

namespace paddle_ext::cpu {

// Python fills these two, so paddle_ext/training/optimizers.py mirrors their layouts.
struct ParameterUpdate {
  enum Rule : int32_t { kSgd, kMomentum, kNesterov, kAdam };

  int64_t count;
  float *weights, *gradients;
  float *first, *second;             // the moments; Momentum's velocity is the first
  float *beta1_power, *beta2_power;  // one number each, which Adam advances
  Rule rule;
  int32_t is_clipped;
  float rate, beta1, beta2, epsilon;  // Momentum's coefficient is beta1
  float l1, l2, decoupled_decay;      // the last is AdamW's
};

struct GradientClip {
  enum Kind : int32_t { kNone, kByValue, kByNorm, kByGlobalNorm };

  Kind kind;
  float low, high;      // a norm's limit is `high`
  int32_t is_in_place;  // whether a clip by the global norm changes the gradients themselves
};

// It cannot be interrupted, since half a step would be lost work.
void update_parameters(const ParameterUpdate*, int64_t count, const GradientClip&);

}  // namespace paddle_ext::cpu
