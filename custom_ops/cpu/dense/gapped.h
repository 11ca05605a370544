// A convolution of stride 1 whose filters have gaps: taps that hold a zero only to fill a
// rectangle, as in the phases of a transposed convolution. A NaN or an infinity under a gap must
// not count, so the few pixels that have one in their window are computed again, one tap at a time.
#pragma once

#include <vector>

#include "cpu/convolution.h"

namespace paddle_ext::cpu {

class GappedConvolution : public Convolution {
 public:
  // `is_real` is [outputs, height, width].
  GappedConvolution(const Filters&, std::vector<bool> is_real);

  void run(const ConvRows&) const override;
  int64_t parts() const override { return 1; }
  int64_t rows_together() const override { return filled_->rows_together(); }
  bool takes_addend() const override { return filled_->takes_addend(); }

 private:
  void mend_pixel(const ConvRows&, int64_t row, int64_t column) const;

  std::unique_ptr<Convolution> filled_;
  std::vector<float> weights_, bias_;
  std::vector<bool> is_real_;
  int64_t inputs_a_group_, groups_;
};

}  // namespace paddle_ext::cpu
