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
  static bool has_tiles(const Filters& f) {
    return f.groups == 1 && f.spacing >= 1 && f.spacing <= 4;
  }
  void run_directly(ConvRows, Range rows) const;

  // Under a dilation, that many tiles interleave along each axis.
  int64_t count_tiles(int64_t outputs, int side) const {
    return ceil_div(outputs, side * spacing_) * spacing_;
  }
  int64_t start_of(int64_t tile, int side) const {
    return tile / spacing_ * spacing_ * side + tile % spacing_;
  }
  // Whether the tiles are too few to repay reading the weights, or lie mostly outside the image.
  bool is_too_small(const ConvRows&, int side) const;

  int64_t spacing_;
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
    return has_tiles(f) && f.height == 3 && f.width == 3 &&
           std::min(f.inputs_a_group, f.outputs) >= 16 && f.inputs_a_group * f.outputs <= 256 * 256;
  }

  explicit WinogradConvolution(const Filters&);

  void run(const ConvRows&) const override;
  int64_t rows_together() const override { return kOutputs * spacing_; }

  // For the filters' gradient, which at each point is the product of a tile of x and one of y.
  // Row i of `points` gets point i's channels.
  using Transform = void(const ConvRows&, int64_t top, int64_t left, const float* zeros,
                         int64_t channels, Matrix points);
  static Transform inputs_to_points, outputs_to_points;
  // Returns whether the tile is finite.
  static bool points_to_outputs(const ConvRows&, int64_t top, int64_t left, const float* bias,
                                int64_t channels, Matrix points);
  // What each of the nine taps contributes to each point.
  static Matrix factors();

 private:
  std::vector<PackedMatrix> points_;
};

inline int64_t tiles_along(const ConvAxis& a) {
  return ceil_div(a.out, WinogradConvolution::kOutputs);
}

// A 9x9 filter is nine 3x3 ones, three pixels apart. With F(3x3, 3x3) the tiles are three apart
// too, so all nine read the same points. At each of the 25 points, that leaves a 3x3 convolution
// over the tiles: 25 products an output, in place of 81. Other filters are filled up with zeros.
class WideConvolution : public TiledConvolution {
 public:
  static constexpr int kOutputs = 3, kPoints = 25;

  static bool takes(const Filters& f) {
    return has_tiles(f) && std::min(f.height, f.width) >= 5 &&
           std::min(f.inputs_a_group, f.outputs) >= 16;
  }

  explicit WideConvolution(const Filters&);

  void run(const ConvRows&) const override;
  int64_t rows_together() const override { return kOutputs * spacing_; }

 private:
  void run_band(const ConvRows&, Range rows) const;

  std::vector<DenseConvolution> points_;
};

}  // namespace paddle_ext::cpu
