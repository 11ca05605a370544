// What the kernels of layer.h share: each pass's tensors, and how they are loaded and stored.
#pragma once

#include "cpu/elementwise/elementwise.h"
#include "cpu/lookahead.h"
#include "cpu/simd/isa.h"
#include "cpu/training/work_items.h"

namespace paddle_ext::cpu {

constexpr int64_t kSlack = float_lanes(Isa::kAvx512);  // a last vector may read this far past a row

// Rows of pixels in scratch. With `has_margins` it starts as zeros, so that whatever the caller
// never writes serves as padding.
class Stage {
 public:
  Stage(int64_t rows, int64_t width, int64_t channels, bool has_margins)
      : step_(pixel_step_for(channels)),
        room_(rows * width * step_ + kSlack),
        image_{room_.data(), width, step_, rows} {
    if (has_margins) clear();
  }
  void clear() const {
    std::fill_n(room_.data(), image_.rows_held * image_.width * step_ + kSlack, 0.f);
  }
  Image image(int64_t top, int64_t rows) const {
    return {image_.row(top), image_.width, step_, rows};
  }
  int64_t step() const { return step_; }
  Matrix at(int64_t row, int64_t column) const { return {image_.row(row) + column * step_, step_}; }

 private:
  int64_t step_;
  Scratch<float> room_;
  Image image_;
};

// The methods of a pass take a range of the batch's pixels, and a matrix with a row for each.
struct LayerPass {
  const TrainedLayer& layer;
  const WorkItems& items;
  Matrix x;

  void load_a(Range pixels, Matrix to) const {
    normalise(layer.prologue, x.from(pixels.begin, 0), to, {pixels.size(), layer.inputs});
  }
};

struct ForwardPass : LayerPass {
  const float* bias;
  Matrix z;
  ChannelSums* moments;  // null if they are not wanted

  void add_moments_of(int64_t part, Range pixels) const {
    if (moments)
      add_moments(z.from(pixels.begin, 0), {pixels.size(), layer.outputs}, moments->of_part(part));
  }
};

struct BackwardPass : LayerPass {
  const Upstream& upstream;
  const LayerGradients& out;
  ChannelSums &bias_sums, &norm_sums;

  void load_dz(int64_t part, Range pixels, Matrix to) const {
    const Extent extent{pixels.size(), layer.outputs};
    const Matrix z = upstream.z.data ? upstream.z.from(pixels.begin, 0) : Matrix{};
    upstream.norm.apply(upstream.du.from(pixels.begin, 0), z, to, extent);
    if (out.dbias && !upstream.norm.uses_batch()) add_moments(to, extent, bias_sums.of_part(part));
  }
  void store_dx(int64_t part, Range pixels, Matrix da) const {
    const Extent extent{pixels.size(), layer.inputs};
    const Matrix dx = out.dx.from(pixels.begin, 0);
    if (!layer.prologue.is_identity()) {
      pass_activation(layer.prologue, x.from(pixels.begin, 0), da, dx, extent,
                      norm_sums.of_part(part));
    } else if (da.data != dx.data) {
      copy(da, dx, extent);
    }
  }
};

// With weight_stationary.h, these are the kernels. layer.cc has the table that says what each is,
// and when it is chosen.
void pointwise_forward(const ForwardPass&);
void pointwise_backward(const BackwardPass&);
void convolution_forward(const ForwardPass&);
void depthwise_layer_backward(const BackwardPass&);
void dense_backward(const BackwardPass&);

}  // namespace paddle_ext::cpu
