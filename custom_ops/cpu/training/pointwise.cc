// A 1x1 convolution or a linear layer, as a GEMM for each run of pixels.
#include "cpu/dense/gemm.h"
#include "cpu/training/partial_gradients.h"

namespace paddle_ext::cpu {

void pointwise_forward(const ForwardPass& pass) {
  const TrainedLayer& l = pass.layer;
  ScratchMatrix weights(l.inputs, l.outputs);
  weights.pack(weight_matrix(l), pass.bias);
  const bool is_staged = !l.prologue.is_identity();
  pass.items.for_each_part([&](int64_t part, Range items) {
    for (int64_t item = items.begin; item < items.end; ++item) {
      const Range pixels = share({0, l.pixels()}, item, pass.items.count());
      const Stage stage(1, pixels.size(), l.inputs, false);
      const Matrix a = is_staged ? stage.at(0, 0) : pass.x.from(pixels.begin, 0);
      if (is_staged) pass.load_a(pixels, a);
      Lookahead next(double(pixels.size()) * l.inputs * l.outputs);
      next.add(pass.z, after(pixels)), next.add(pass.x, after(pixels));
      multiply(a, pixels.size(), weights, weights.all_panels(),
               {pass.z.from(pixels.begin, 0), {}, {}, &next});
      pass.add_moments_of(part, pixels);
    }
  });
}

void pointwise_backward(const BackwardPass& pass) {
  const TrainedLayer& l = pass.layer;
  const LayerGradients& out = pass.out;
  ScratchMatrix back(l.outputs, l.inputs);
  if (out.dx.data) back.pack(weight_matrix(l).transposed(), nullptr);
  with_partial_gradients(pass, [&](int64_t part, Range items, Matrix partial) {
    for (int64_t item = items.begin; item < items.end; ++item) {
      const Range pixels = share({0, l.pixels()}, item, pass.items.count());
      const int64_t count = pixels.size();
      const Stage dz(1, count, l.outputs, false), a(1, count, l.inputs, false);
      pass.load_dz(part, pixels, dz.at(0, 0));
      Lookahead next(double(count) * l.inputs * l.outputs * (!!out.dweights + !!out.dx.data));
      for (Matrix tensor : {out.dx, pass.upstream.du, pass.upstream.z, pass.x})
        next.add(tensor, after(pixels));
      if (out.dweights) {
        pass.load_a(pixels, a.at(0, 0));
        const Scratch<const float*> windows(count);
        for (int64_t i = 0; i < count; ++i) windows[i] = a.at(0, i).data;
        add_outer_products(windows.data(), 0, dz.at(0, 0), count, partial, {l.inputs, l.outputs},
                           &next);
      }
      if (!out.dx.data) continue;
      const Matrix da = l.prologue.is_identity() ? out.dx.from(pixels.begin, 0) : a.at(0, 0);
      multiply(dz.at(0, 0), count, back, back.all_panels(), {da, {}, {}, &next});
      pass.store_dx(part, pixels, da);
    }
  });
}

}  // namespace paddle_ext::cpu
