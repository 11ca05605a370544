// The weight-stationary products by im2col and GEMM.
#include "cpu/dense/blocked_gemm.h"
#include "cpu/training/weight_stationary.h"

namespace paddle_ext::cpu {
namespace {

constexpr int64_t kMostWindows = 512;

// The im2col matrix of some pixels. A row is one window, in the order of the weights: input by
// input, and then tap by tap. A pointwise layer's is its input itself.
class Windows {
 public:
  Windows(const TrainedLayer& l, Matrix images, Range pixels)
      : l_(l),
        images_(images),
        pixels_(pixels),
        room_(is_pointwise(l) ? 0 : pixels.size() * pixel_step_for(l.depth())) {}

  Matrix rows() const {
    return is_pointwise(l_) ? images_.from(pixels_.begin, 0)
                            : Matrix{room_.data(), pixel_step_for(l_.depth())};
  }
  Matrix im2col() const {
    for_each_tap([](float* pixel, float* window, int64_t count, int64_t taps) {
      for (int64_t i = 0; i < count; ++i) window[i * taps] = pixel ? pixel[i] : 0;
    });
    return rows();
  }
  void col2im() const {
    for_each_tap([](float* pixel, float* window, int64_t count, int64_t taps) {
      for (int64_t i = 0; pixel && i < count; ++i) pixel[i] += window[i * taps];
    });
  }

 private:
  // Threads share out the channels, since col2im adds overlapping windows to the same pixels. A
  // pixel of padding is null.
  template <class Body>
  void for_each_tap(const Body& body) const {
    if (is_pointwise(l_)) return;
    const ConvAxis &h = l_.height, &w = l_.width;
    in_parallel(l_.inputs, 16.0 * pixels_.size() * l_.depth(), [&](Range inputs) {
      for (int64_t p = pixels_.begin; p < pixels_.end; ++p) {
        const Image image = image_in(images_.from(0, inputs.begin), p / w.out / h.out, h.in, w.in);
        const int64_t top = p / w.out % h.out * h.stride - h.pad_before,
                      left = p % w.out * w.stride - w.pad_before;
        float* window = &rows().at(p - pixels_.begin, inputs.begin * l_.taps());
        for (int64_t y = top; y < top + h.reach(); y += h.dilation) {
          for (int64_t x = left; x < left + w.reach(); x += w.dilation) {
            const bool is_inside = y >= 0 && y < h.in && x >= 0 && x < w.in;
            body(is_inside ? image.row(y) + x * image.pixel_step : nullptr, window++, inputs.size(),
                 l_.taps());
          }
        }
      }
    });
  }

  const TrainedLayer& l_;
  Matrix images_;
  Range pixels_;
  Scratch<float> room_;
};

// Calls body(the windows, their pixels).
template <class Body>
void for_each_block_of(const TrainedLayer& l, Matrix images, const Body& body) {
  for_each_block({0, l.pixels()}, is_pointwise(l) ? l.pixels() : kMostWindows,
                 [&](Range some) { body(Windows(l, images, some), some); });
}

void make_z(const TrainedLayer& l, Matrix a, const float* bias, Matrix z) {
  for_each_block_of(l, a, [&](const Windows& windows, Range some) {
    blocked_gemm({windows.im2col(), weight_matrix(l), some.size(), l.depth(), l.outputs, bias},
                 z.from(some.begin, 0));
  });
}

void make_dweights(const TrainedLayer& l, Matrix a, Matrix dz, float* dweights, bool adds) {
  for_each_block_of(l, a, [&](const Windows& windows, Range some) {
    const Matrix in = windows.im2col(), out = dz.from(some.begin, 0);
    const Product product = l.is_linear
                                ? Product{in.transposed(), out, l.depth(), some.size(), l.outputs}
                                : Product{out.transposed(), in, l.outputs, some.size(), l.depth()};
    blocked_gemm(product, {dweights, product.columns}, adds || some.begin > 0);
  });
}

void make_da(const TrainedLayer& l, Matrix dz, Matrix da) {
  for (int64_t p = 0; p < l.batch * l.height.in * l.width.in && !is_pointwise(l); ++p)
    std::fill_n(da.row(p), l.inputs, 0.f);
  for_each_block_of(l, da, [&](const Windows& windows, Range some) {
    blocked_gemm(
        {dz.from(some.begin, 0), weight_matrix(l).transposed(), some.size(), l.outputs, l.depth()},
        windows.rows());
    windows.col2im();
  });
}

}  // namespace

const StationaryProducts kIm2colProducts{make_z, make_dweights, make_da};

}  // namespace paddle_ext::cpu
