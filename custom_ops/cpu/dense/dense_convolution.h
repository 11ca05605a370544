// Dense and grouped convolution as an implicit GEMM: the im2col matrix is never written out.
//
//   . . . . .
//   . a a a .     One output pixel is one row of the product. Its window is read in place, as one
//   . b b b .     segment for each row of the filter, or for each tap where the taps do not
//   . c c c .     adjoin. An input that needs padding is first copied, a band of rows at a time.
#pragma once

#include "cpu/convolution.h"
#include "cpu/dense/gemm.h"

namespace paddle_ext::cpu {

class DenseConvolution : public Convolution {
 public:
  explicit DenseConvolution(const Filters&);

  void run(const ConvRows&) const override;
  int64_t parts() const override { return groups_.size() * groups_[0].all_panels().size(); }
  bool takes_addend() const override { return true; }

 private:
  // `corner` is where the window of the first pixel of `rows` starts.
  void multiply_windows(const ConvRows&, Range rows, const float* corner, int64_t row_step,
                        int64_t pixel_step) const;

  int64_t inputs_a_group_;
  std::vector<PackedMatrix> groups_;
};

}  // namespace paddle_ext::cpu
