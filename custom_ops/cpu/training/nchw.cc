#include "cpu/training/nchw.h"

#include "cpu/elementwise/elementwise.h"
#include "cpu/threads.h"
#include "cpu/training/exact_zeros.h"
#include "cpu/training/nchw_gemm.h"

namespace paddle_ext::cpu {
namespace {

// 1x1 filters and stems do too little arithmetic for each pixel to repay two transposes.
bool stays_in_nchw(const TrainedLayer& l) {
  constexpr int64_t kMostStemInputs = 4;
  return l.groups == 1 && (l.taps() == 1 || l.inputs <= kMostStemInputs);
}

// An NCHW batch, transposed to NHWC in scratch.
class NhwcCopy {
 public:
  NhwcCopy(int64_t batch, int64_t channels, int64_t pixels)
      : batch_(batch),
        extent_{pixels, channels},
        step_(pixel_step_for(channels)),
        room_(batch * pixels * step_) {}

  Matrix rows() const { return {room_.data(), step_}; }
  Matrix read(const float* planes) const {
    each_image(const_cast<float*>(planes),
               [&](float* image, Matrix own) { copy({image, 1, extent_.rows}, own, extent_); });
    return rows();
  }
  void write(float* planes) const {
    each_image(planes, [&](float* image, Matrix own) {
      copy(own.transposed(), {image, extent_.rows}, {extent_.columns, extent_.rows});
    });
  }

 private:
  void each_image(float* planes, Callback<void(float*, Matrix)> body) const {
    const int64_t size = extent_.rows * extent_.columns;
    parallel_for(batch_, 4.0 * batch_ * size, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        body(planes + i * size, rows().from(i * extent_.rows, 0));
    });
  }

  int64_t batch_;
  Extent extent_;
  int64_t step_;
  Scratch<float> room_;
};

}  // namespace

void nchw_forward(const TrainedLayer& l, const float* x, const float* bias, float* y) {
  if (stays_in_nchw(l)) return nchw_gemm_forward(l, x, bias, y);
  const NhwcCopy in(l.batch, l.inputs, l.height.in * l.width.in),
      out(l.batch, l.outputs, l.height.out * l.width.out);
  layer_forward(l, in.read(x), bias, out.rows(), nullptr);
  out.write(y);
}

void nchw_backward(const TrainedLayer& l, const float* x, const float* dy,
                   const NchwGradients& to) {
  if (stays_in_nchw(l)) return nchw_gemm_backward(l, x, dy, to);
  // dx overwrites the copy of x, each of whose rows is read before it is written.
  const NhwcCopy in(l.batch, l.inputs, l.height.in * l.width.in),
      out(l.batch, l.outputs, l.height.out * l.width.out);
  const bool reads_x = to.dweights || may_use_winograd_backward(l);
  layer_backward(l, reads_x ? in.read(x) : Matrix{}, {out.read(dy), {}, {}},
                 {to.dx ? in.rows() : Matrix{}, to.dweights, to.dbias, nullptr});
  if (to.dx) in.write(to.dx);
}

}  // namespace paddle_ext::cpu
