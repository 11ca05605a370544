#include "cpu/training/layer.h"

#include "cpu/dense/winograd.h"
#include "cpu/training/exact_zeros.h"
#include "cpu/training/weight_stationary.h"

namespace paddle_ext::cpu {
namespace {

// Above this size, one image alone does enough work to repay packing the weights.
bool has_small_images(const TrainedLayer& l) {
  return std::max(l.height.in * l.width.in, l.height.out * l.width.out) <= 64 * 64;
}

bool fills_winograd_panels(const TrainedLayer& l) {
  constexpr int64_t kWidestPanel = 2 * float_lanes(Isa::kAvx512);
  return may_use_winograd_backward(l) && !l.sums_directly && l.height.dilation == 1 &&
         l.inputs % kWidestPanel == 0 && l.outputs % kWidestPanel == 0;
}

// A tile costs 36 products where a pixel costs 9, so tiles must not lie mostly outside the images.
bool stationary_winograd_wins(const TrainedLayer& l) {
  const int64_t tiles = l.batch * tiles_along(l.height) * tiles_along(l.width);
  return has_small_images(l) && l.inputs * l.outputs >= 192 * 192 && tiles >= 4 &&
         6 * tiles <= l.pixels();
}

// Fewer channels would not repay im2col. At stride 1 it must also beat the packed Winograd kernel.
bool stationary_im2col_wins(const TrainedLayer& l) {
  if (is_pointwise(l)) return l.inputs * l.outputs >= 256 * 256;
  return has_small_images(l) && l.outputs >= 192 && l.inputs >= 64 &&
         (spacing_of(l.height, l.width) == 0 || l.inputs * l.outputs > 256 * 256);
}

bool has_no_groups(const TrainedLayer& l) { return l.groups == 1; }
bool always(const TrainedLayer&) { return true; }

template <const StationaryProducts& kProducts, class Pass>
void stationary(const Pass& pass) {
  run_stationary(pass, kProducts);
}

// The first that applies and wins is used. All are float32. The two weight-stationary kernels pack
// the weights a panel at a time; the others pack them all, once for each pass.
constexpr struct Kernel {
  bool (*applies)(const TrainedLayer&);
  bool (*wins)(const TrainedLayer&);
  void (*forward)(const ForwardPass&);
  void (*backward)(const BackwardPass&);
} kKernels[] = {
    // Tile: the F(4x4, 3x3) tiles of about 1024 pixels, by a panel of two vectors of filters.
    {fills_winograd_panels, stationary_winograd_wins, stationary<kWinogradProducts>,
     stationary<kWinogradProducts>},
    // Tile: the im2col rows of up to 1024 pixels, by a block of the weights.
    {has_no_groups, stationary_im2col_wins, stationary<kIm2colProducts>,
     stationary<kIm2colProducts>},
    // Tile: 24 to 240 pixels with all their channels, which the GEMM reads as they lie.
    {is_pointwise, always, pointwise_forward, pointwise_backward},
    // Tile: a row of an image, with the rows under its filter in a ring.
    {is_depthwise, always, convolution_forward, depthwise_layer_backward},
    // Tile: a few whole images, by implicit GEMM or Winograd as cpu/convolution.cc chooses.
    {always, always, convolution_forward, dense_backward},
};

const Kernel& choose(const TrainedLayer& l) {
  return *std::find_if(std::begin(kKernels), std::end(kKernels),
                       [&](const Kernel& kernel) { return kernel.applies(l) && kernel.wins(l); });
}

}  // namespace

void layer_forward(const TrainedLayer& layer, Matrix x, const float* bias, Matrix z,
                   float* moments) {
  TrainedLayer l = layer;
  l.sums_directly = l.taps() > 1 && has_counting_filters(l);
  const WorkItems items(l);
  ChannelSums sums(items.parts(), moments ? l.outputs : 0);
  choose(l).forward({{l, items, x}, bias, z, moments ? &sums : nullptr});
  sums.write_moments(l.pixels(), moments);
}

void layer_backward(const TrainedLayer& layer, Matrix x, const Upstream& upstream,
                    const LayerGradients& out) {
  TrainedLayer l = layer;
  l.sums_directly = may_use_winograd_backward(l) &&
                    (has_counting_filters(l) || (x.data && has_zero_window(l, x)));
  const WorkItems items(l);
  ChannelSums bias_sums(items.parts(), out.dbias ? l.outputs : 0),
      norm_sums(items.parts(), l.inputs);
  choose(l).backward({{l, items, x}, upstream, out, bias_sums, norm_sums});
  bias_sums.write_sums(out.dbias);
  if (out.dnorm) norm_sums.write_gradients(l.prologue, out.dnorm);
}

}  // namespace paddle_ext::cpu
