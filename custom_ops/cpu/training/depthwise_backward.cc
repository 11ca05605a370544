// A depthwise layer's backward pass. Rows of a and dz go through two rings, and each row of dx is
// made as soon as the last row of dz that it needs has arrived.
#include "cpu/depthwise/rings.h"
#include "cpu/training/passes.h"

namespace paddle_ext::cpu {

void depthwise_layer_backward(const BackwardPass& pass) {
  const TrainedLayer& l = pass.layer;
  const ConvAxis &h = l.height, &w = l.width;
  // A layer narrower than a vector is filled up with channels of zeros.
  const int64_t channels = std::max<int64_t>(l.inputs, float_lanes(active_isa()));
  std::vector<float> filters(channels * l.taps());
  std::copy_n(l.weights, l.inputs * l.taps(), filters.data());
  const int64_t a_rows = std::min(h.reach(), h.in),
                dz_rows = std::min(ceil_div(h.reach(), h.stride) + 1, h.out);
  const RingGradients gradients({l.batch, channels, h, w}, filters.data(), a_rows, dz_rows);
  const int64_t size = gradients.sums_size();
  const Scratch<float> room(pass.items.parts() * size);
  const Matrix partials{room.data(), size};
  const auto add = [&](float* from, float* to) {
    combine(Operator::kAdd, {to}, {from}, {to}, {1, size});
  };

  pass.items.for_each_part([&](int64_t part, Range images) {
    const Stage a(a_rows, w.in, channels, channels > l.inputs),
        dz(dz_rows, w.out, channels, channels > l.inputs), da(1, w.in, channels, false);
    const Scratch<float> sums(size);  // of one image: short sums keep the rounding error low
    std::fill_n(partials.row(part), size, 0.f);
    for (int64_t image = images.begin; image < images.end; ++image) {
      std::fill_n(sums.data(), size, 0.f);
      for (int64_t y = 0, staged = 0, done = 0; y < h.out; ++y) {
        pass.load_dz(part, pixels_in(image * h.out + y, 1, w.out), dz.at(y, 0));
        if (pass.out.dweights) {
          for (; staged < rows_read(h, {y, y + 1}).end; ++staged)
            pass.load_a(pixels_in(image * h.in + staged, 1, w.in), a.at(staged, 0));
          gradients.add_to_filters(y, a.at(0, 0).data, dz.at(0, 0).data, sums.data());
        }
        const int64_t complete = y + 1 == h.out ? h.in : rows_read(h, {y + 1, y + 2}).begin;
        for (; pass.out.dx.data && done < complete; ++done) {
          gradients.make_dx(done, dz.at(0, 0).data, da.at(0, 0).data);
          pass.store_dx(part, pixels_in(image * h.in + done, 1, w.in), da.at(0, 0));
        }
      }
      add(sums.data(), partials.row(part));
    }
  });
  if (!pass.out.dweights) return;
  for (int64_t part = 1; part < pass.items.parts(); ++part) add(partials.row(part), partials.data);
  gradients.unpack(partials.data, filters.data());
  std::copy_n(filters.data(), l.inputs * l.taps(), pass.out.dweights);
}

}  // namespace paddle_ext::cpu
