// im2col and col2im of NCHW images, a block of pixels at a time. See nchw_gemm.h.
#pragma once

#include "cpu/threads.h"
#include "cpu/training/layer.h"

namespace paddle_ext::cpu {

// The same pixels of each of some images.
struct PixelBlock {
  Range images, pixels;
  int64_t size() const { return images.size() * pixels.size(); }
};

// Cuts a batch into blocks of about `target` pixels.
class PixelBlocks {
 public:
  PixelBlocks(int64_t batch, int64_t pixels, int64_t target);

  int64_t count() const { return groups() * per_group(); }
  // Groups share no image. Their blocks are numbered in turn.
  int64_t groups() const { return ceil_div(batch_, images_a_block_); }
  int64_t per_group() const { return ceil_div(pixels_, pixels_a_block_); }
  PixelBlock operator[](int64_t index) const;

 private:
  int64_t batch_, pixels_, images_a_block_, pixels_a_block_;
};

// A tensor seen as its im2col matrix: a column for each output pixel, which holds its window.
class Im2col {
 public:
  static Im2col of_input(const TrainedLayer&, const float* x);
  static Im2col of_output(const TrainedLayer&, const float* y);

  int64_t rows() const { return channels_ * height_.taps * width_.taps; }
  int64_t pixels() const { return height_.out * width_.out; }
  int64_t image_step() const { return channels_ * height_.in * width_.in; }

  // Whether each window is just its own pixel, so that the tensor already is that matrix.
  bool is_plain() const;
  // Whether a block can be read and written where it lies, as `in_place`.
  bool holds(const PixelBlock& block) const { return is_plain() && block.images.size() == 1; }
  Matrix in_place(const PixelBlock&) const;

  // Some rows of a block, which are copied to `room` if they must be.
  Matrix read(const PixelBlock&, Range rows, float* room) const;

  // col2im. Windows that are not plain may overlap, so they are added to what the tensor holds.
  void write(const PixelBlock&, Matrix from) const;

 private:
  Im2col(const float* data, int64_t channels, const ConvAxis& height, const ConvAxis& width)
      : data_(const_cast<float*>(data)), channels_(channels), height_(height), width_(width) {}

  template <class Body>
  void for_each_run(const PixelBlock&, Range rows, Matrix, const Body&) const;

  float* data_;
  int64_t channels_;
  ConvAxis height_, width_;
};

}  // namespace paddle_ext::cpu
