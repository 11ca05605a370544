// Batch norm and an activation, forward and back, on rows of channels that are in cache.
//
//   z --(z - mean) * gain + bias--> u --f--> a            Prologue: what a layer does to its input
//   dz <--pass_norm-- du <--pass_activation-- da
#pragma once

#include <vector>

#include "core/function.h"
#include "cpu/strided.h"

namespace paddle_ext::cpu {

// The rows of a norm's coefficients. The gain is its scale times the inverse of its deviation.
enum { kMeanRow, kGainRow, kShiftRow, kInverseRow, kCoefficientRows };

struct Prologue {
  const float* coefficients;  // null without a norm
  Function function;          // unscaled; one of those up to kGelu, or kTanh

  bool is_identity() const { return !coefficients && function.is_identity(); }
};

// Two sums for each channel. Each part of a job has its own, and they are added in the order of the
// parts, so that threads cannot change the totals.
class ChannelSums {
 public:
  ChannelSums(int64_t parts, int64_t channels) : channels_(channels), sums_(2 * parts * channels) {}

  double* of_part(int64_t part) { return sums_.data() + 2 * part * channels_; }
  // After add_moments: the means, and then the variances.
  void write_moments(int64_t count, float* out) const;
  // After pass_activation: the gradients of the norm's bias, and then of its scale.
  void write_gradients(const Prologue&, float* out) const;
  void write_sums(float* out, int kinds = 1) const;

 private:
  double total(int64_t index) const;

  int64_t channels_;
  std::vector<double> sums_;
};

// A batch norm's backward pass, from the gradient of its output (du) to that of its input (dz).
class NormGradient {
 public:
  NormGradient() = default;
  // `count` is how many numbers each channel's statistics were taken over, or 0 if the norm used
  // its running statistics.
  NormGradient(const float* coefficients, const float* gradients, int64_t channels, int64_t count);

  bool is_identity() const { return rows_.empty(); }
  // Whether it used the batch's statistics. Then dz sums to 0 in each channel, so the bias of the
  // layer before has no gradient.
  bool uses_batch() const { return uses_batch_; }
  // Without a norm it copies. `dz` may be du.
  void apply(Matrix du, Matrix z, Matrix dz, Extent) const;

 private:
  std::vector<float> rows_;  // the mean, the gain, and the offset and slope that the batch takes
  bool uses_batch_ = false;
};

void normalise(const Prologue&, Matrix z, Matrix a, Extent);

// Adds to the sums of z and of its squares.
void add_moments(Matrix z, Extent, double* sums);

// `du` may be da. With a norm, it adds to the sums of du and of du * (z - mean).
void pass_activation(const Prologue&, Matrix z, Matrix da, Matrix du, Extent, double* sums);

}  // namespace paddle_ext::cpu
