// A depthwise, grouped or dense layer's forward pass, on the kernels that serve networks.
#include "cpu/training/exact_zeros.h"
#include "cpu/training/passes.h"

namespace paddle_ext::cpu {

void convolution_forward(const ForwardPass& pass) {
  const TrainedLayer& l = pass.layer;
  const ConvAxis &h = l.height, &w = l.width;
  const std::unique_ptr<Convolution> convolution = Convolution::pack(filters_of(l, pass.bias));
  const bool is_winograd = convolution->rows_together() > 1, is_staged = !l.prologue.is_identity();
  // A depthwise layer is bound by memory, so it goes in bands of rows that stay in L1.
  const int64_t band =
      is_depthwise(l) ? std::clamp<int64_t>((8 << 10) / (w.out * l.outputs), 1, h.out) : h.out;
  const int64_t held = band == h.out ? h.in : std::min((band - 1) * h.stride + h.reach(), h.in);
  pass.items.for_each_part([&](int64_t part, Range images) {
    const Stage ring(is_staged ? held : 0, w.in, l.inputs, false);
    for (int64_t image = images.begin; image < images.end; ++image) {
      const Image a = is_staged ? ring.image(0, held) : image_in(pass.x, image, h.in, w.in);
      const Image z = image_in(pass.z, image, h.out, w.out);
      for (int64_t top = 0, staged = 0; top < h.out; top += band) {
        const Range rows{top, std::min(top + band, h.out)};
        const int64_t end = band == h.out ? h.in : rows_read(h, rows).end;
        for (; is_staged && staged < end; ++staged)
          pass.load_a(pixels_in(image * h.in + staged, 1, w.in), ring.at(staged, 0));
        convolution->run({h, w, a, z, {}, {}, rows, {0, convolution->parts()}});
        if (is_winograd) restore_zero_windows(h, w, a, l.inputs, pass.bias, z, l.outputs);
        pass.add_moments_of(part, pixels_in(image * h.out + top, rows.size(), w.out));
      }
    }
  });
}

}  // namespace paddle_ext::cpu
