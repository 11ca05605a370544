// Batch norm of NCHW float32 with an activation after it, and their derivatives.
//
//   image 0   [ channel 0 ][ channel 1 ][ channel 2 ]
//   image 1   [ channel 0 ][ channel 1 ][ channel 2 ]
//                  |
//                  +--> u = (x - mean) * inverse_deviation * scale + bias --> y = f(u)
//
// One thread takes a channel through all its passes, so only the first waits for memory. u is never
// stored: the derivatives compute it again, to the same bits.
#pragma once

#include <cstdint>

#include "core/function.h"

namespace paddle_ext::cpu {

// No size is 0. Each array has a number for each channel.
struct BatchNorm {
  int64_t batch, channels, pixels;
  const float *scale, *bias;
  // What the forward pass used. An optimiser may step before a second backward pass, and the
  // activation's corners must stay where they were.
  float *mean, *inverse_deviation, *scale_used, *bias_used;
  bool uses_batch_statistics;  // which then depend on x
  Function activation;         // unscaled: identity, clamp, hardsigmoid, hardswish or swish

  int64_t count() const { return batch * pixels; }
  int64_t plane(int64_t image, int64_t channel) const {
    return (image * channels + channel) * pixels;
  }
};

struct RunningStatistics {
  float *mean, *variance;
  float momentum, epsilon;
};

// Records the statistics and parameters that it uses in the BatchNorm. With uses_batch_statistics
// it also updates the running statistics; without, it normalises by them.
void batch_norm_forward(const BatchNorm&, const RunningStatistics&, const float* x, float* y);

// One for each of the norm's inputs.
template <class Float>
struct NormGradients {
  Float *x, *scale, *bias;
};

// `out.x` may be null.
void batch_norm_backward(const BatchNorm&, const float* x, const float* dy,
                         NormGradients<float> out);

// The gradient of <seeds, what batch_norm_backward gives>, with respect to the
// inputs and to dy. Any seed may be null.
void batch_norm_double_backward(const BatchNorm&, const float* x, const float* dy,
                                NormGradients<const float> seeds, NormGradients<float> out,
                                float* ddy);

// An activation on its own.
struct Derivatives {
  double first, second;
};
Derivatives derivatives(const Function&, float x);
void activation_forward(const Function&, const float* x, float* y, int64_t count);
void activation_backward(const Function&, const float* x, const float* dy, float* dx,
                         int64_t count);

// The gradient of <seed, dx>, with respect to x and to dy.
void activation_double_backward(const Function&, const float* x, const float* dy, const float* seed,
                                float* dx, float* ddy, int64_t count);

}  // namespace paddle_ext::cpu
