#include "cpu/elementwise/elementwise.h"
#include "cpu/training/rows.h"

#define PADDLE_EXT_SIMD_SOURCE "cpu/training/rows_simd.h"
#include "cpu/simd/for_each_isa.h"

namespace paddle_ext::cpu {

double ChannelSums::total(int64_t index) const {
  double sum = 0;
  for (size_t i = index; i < sums_.size(); i += 2 * channels_) sum += sums_[i];
  return sum;
}

void ChannelSums::write_moments(int64_t count, float* out) const {
  for (int64_t c = 0; c < channels_; ++c) {
    const double mean = total(c) / count;
    out[c] = mean, out[channels_ + c] = std::max(total(channels_ + c) / count - mean * mean, 0.0);
  }
}

void ChannelSums::write_gradients(const Prologue& prologue, float* out) const {
  for (int64_t c = 0; c < channels_; ++c) {
    const double inverse = prologue.coefficients[kInverseRow * channels_ + c];
    out[c] = inverse == 0 ? 0 : total(c), out[channels_ + c] = total(channels_ + c) * inverse;
  }
}

void ChannelSums::write_sums(float* out, int kinds) const {
  for (int64_t c = 0; c < kinds * channels_; ++c) out[c] = total(c);
}

NormGradient::NormGradient(const float* coefficients, const float* gradients, int64_t channels,
                           int64_t count)
    : rows_(coefficients, coefficients + 4 * channels), uses_batch_(count > 0) {
  for (int64_t c = 0; c < channels && uses_batch_; ++c) {
    rows_[2 * channels + c] = gradients[c] / count;
    rows_[3 * channels + c] =
        gradients[channels + c] * coefficients[kInverseRow * channels + c] / count;
  }
}

void NormGradient::apply(Matrix du, Matrix z, Matrix dz, Extent extent) const {
  if (is_identity() && du.data == dz.data) return;
  if (is_identity()) return copy(du, dz, extent);
  const Matrix rows{const_cast<float*>(rows_.data()), extent.columns};
  if (!uses_batch_) return combine(Operator::kMultiply, du, {rows.row(kGainRow), 0}, dz, extent);
  PADDLE_EXT_FOR_ACTIVE_ISA(pass_norm)(rows, du, z, dz, extent);
}

void normalise(const Prologue& prologue, Matrix z, Matrix a, Extent extent) {
  if (prologue.is_identity()) return copy(z, a, extent);
  if (!prologue.coefficients) return apply(prologue.function, z, a, extent);
  PADDLE_EXT_FOR_ACTIVE_ISA(normalise_pixels)(prologue, z, a, extent);
}

void add_moments(Matrix z, Extent extent, double* sums) {
  PADDLE_EXT_FOR_ACTIVE_ISA(sum_moments)(z, extent, sums);
}

void pass_activation(const Prologue& prologue, Matrix z, Matrix da, Matrix du, Extent extent,
                     double* sums) {
  PADDLE_EXT_FOR_ACTIVE_ISA(pass_function)(prologue, z, da, du, extent, sums);
}

}  // namespace paddle_ext::cpu
