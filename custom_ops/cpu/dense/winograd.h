// Dense 3x3 convolution at stride 1 by Winograd's F(4x4, 3x3), with a quarter of the products.
//
//   6x6 inputs --transform--> 36 points ------a GEMM each--------> 36 --transform--> 4x4 outputs
//   of a tile                 x channels in                        x channels out
//
// The transforms mix a tile's pixels, so a NaN or an infinity would reach outputs whose windows do
// not hold it. A row of tiles with such a result is computed again, directly.
#pragma once

#include "core/callback.h"
#include "cpu/dense/dense_convolution.h"

namespace paddle_ext::cpu {

class TiledConvolution : public Convolution {
 public:
  int64_t parts() const override { return 1; }
  bool takes_addend() const override { return true; }

 protected:
  explicit TiledConvolution(const Filters&);
  void run_directly(ConvRows, Range rows) const;

  // The second argument takes the top row of each tile that is not finite.
  using RunTiles = Callback<void(Range tiles, Callback<void(int64_t)> spoil)>;
  // Threads share out the tiles, or else leave `run_tiles` to share out the points of each block,
  // so that each reads only its part of the filters. Spoilt rows are then computed directly.
  void share_tiles(const ConvRows&, Range tiles, double operations, bool by_points,
                   RunTiles run_tiles) const;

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

  explicit WinogradConvolution(const Filters&);

  void run(const ConvRows&) const override;
  int64_t rows_together() const override { return kOutputs * spacing_; }
  bool shares_its_own_work() const override { return true; }

  // The transforms of one tile, whose corner is the output (top, left), for training to use. Row i
  // of `points` holds point i's channels. `fill` has a number for each channel: the zeros that
  // stand for padding, or for points_to_outputs the bias. That one returns whether the tile is
  // finite, and the others return true.
  using Transform = bool(const ConvRows&, int64_t top, int64_t left, const float* fill,
                         int64_t channels, Matrix points);
  static Transform inputs_to_points, outputs_to_points, points_to_outputs;

  // From the 9 taps of a matrix of filters to their 36 points, and the transpose of that for
  // gradients. Row i of the filters is the 9 rows of `taps` from 9 * i, and the columns of `points`
  // from i * columns. Whole vectors are read and written.
  static void taps_to_points(Matrix taps, Matrix points, Extent);
  static void points_to_taps(Matrix points, Matrix taps, Extent);

 private:
  void run_tiles(const ConvRows&, Range tiles, int64_t at_once,
                 Callback<void(int64_t)> spoil) const;

  std::vector<PackedMatrix> points_;
};

// A matrix for each point. They lie an odd number of cache lines apart, or the same row of each
// would compete for one set of the cache.
class Points {
 public:
  Points(int64_t rows, int64_t step, int count = WinogradConvolution::kPoints)
      : step_(step), pitch_(round_up(rows * step, 32) + 16), count_(count), room_(count * pitch_) {}

  Matrix at(int point) const { return {&room_[point * pitch_], step_}; }
  // The same row of each, as a matrix with a row for each point.
  Matrix across(int64_t row) const { return {&room_[row * step_], pitch_}; }
  void clear() const { std::fill_n(room_.data(), count_ * pitch_, 0.f); }

 private:
  int64_t step_, pitch_, count_;
  Scratch<float> room_;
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

  explicit WideConvolution(const Filters&);

  void run(const ConvRows&) const override;
  int64_t rows_together() const override { return kOutputs * spacing_; }

 private:
  void run_band(const ConvRows&, Range rows) const;

  std::vector<DenseConvolution> points_;
};

}  // namespace paddle_ext::cpu
