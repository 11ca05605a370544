// Dense 3x3 convolution at stride 1 by Winograd's F(4x4, 3x3), with a quarter of the products.
//
//   6x6 inputs --transform--> 36 points --a matrix product each--> 36 --transform--> 4x4 outputs
//   of a tile                 x channels in                        x channels out
//
// The transforms mix a tile's pixels, so a NaN or an infinity would reach outputs whose windows do
// not hold it. A row of tiles with such a result is computed again, directly.
#pragma once

#include "cpu/dense/dense_convolution.h"

namespace paddle_ext::cpu {

class TiledConvolution : public Convolution {
 public:
  int64_t parts() const override { return 1; }
  bool takes_addend() const override { return true; }

 protected:
  explicit TiledConvolution(const Filters&);
  void run_directly(ConvRows, Range rows) const;

  std::vector<float> bias_, zeros_;

 private:
  DenseConvolution direct_;
};

class WinogradConvolution : public TiledConvolution {
 public:
  static constexpr int kOutputs = 4, kInputs = 6, kPoints = kInputs * kInputs;
  // The points are 0, ±kNear, ±kFar and infinity. These lose far less to rounding than 1 and 2.
  static constexpr float kNear = 0.625f, kFar = 1.5f;

  // Narrow layers would spend their time in the transforms. Wide ones have small images, on which
  // four times the weights cost more than the products save.
  static bool takes(const Filters& f) {
    return f.is_unit_step && f.height == 3 && f.width == 3 && f.groups == 1 &&
           std::min(f.inputs_a_group, f.outputs) >= 16 && f.inputs_a_group * f.outputs <= 256 * 256;
  }

  explicit WinogradConvolution(const Filters&);

  void run(const ConvRows&) const override;
  int64_t rows_together() const override { return kOutputs; }

 private:
  std::vector<PackedMatrix> points_;
};

// A 9x9 filter is nine 3x3 ones, three pixels apart. With F(3x3, 3x3) the tiles are three apart
// too, so all nine read the same points. At each of the 25 points, that leaves a 3x3 convolution
// over the tiles: 25 products an output, in place of 81. Other filters are filled up with zeros.
class WideConvolution : public TiledConvolution {
 public:
  static constexpr int kOutputs = 3, kPoints = 25;

  static bool takes(const Filters& f) {
    return f.is_unit_step && std::min(f.height, f.width) >= 5 && f.groups == 1 &&
           std::min(f.inputs_a_group, f.outputs) >= 16;
  }

  explicit WideConvolution(const Filters&);

  void run(const ConvRows&) const override;
  int64_t rows_together() const override { return kOutputs; }

 private:
  std::vector<DenseConvolution> points_;
};

}  // namespace paddle_ext::cpu
