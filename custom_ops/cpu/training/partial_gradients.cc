#include "cpu/training/partial_gradients.h"

#define PADDLE_EXT_SIMD_SOURCE "cpu/training/outer_simd.h"
#include "cpu/simd/for_each_isa.h"

namespace paddle_ext::cpu {
namespace {

// Puts a gradient in the order of the weights. A few inputs at a time have their taps brought
// together, and are then transposed.
void write_weights(const TrainedLayer& l, Matrix total, float* dweights) {
  if (l.is_linear) return copy(total, {dweights, l.outputs}, {l.inputs, l.outputs});
  constexpr int64_t kInputs = 16;
  const int64_t inputs = l.inputs / l.groups, outputs = l.outputs / l.groups, taps = l.taps();
  const int64_t step = total.row_step;
  const Scratch<float> rows(kInputs * taps * step);
  for (int64_t group = 0; group < l.groups; ++group) {
    for_each_block({0, inputs}, taps > 1 ? kInputs : inputs, [&](Range some) {
      const Matrix own = total.from(group * l.depth() + some.begin, 0);
      for (int64_t tap = 0; tap < taps && taps > 1; ++tap)
        copy(own.from(tap * inputs, 0), {&rows[tap * step], taps * step}, {some.size(), outputs});
      copy({taps > 1 ? rows.data() : own.data, 1, step},
           {dweights + group * outputs * l.depth() + some.begin * taps, l.depth()},
           {outputs, some.size() * taps});
    });
  }
}

}  // namespace

void add_outer_products(const float* const* windows, int64_t first, Matrix dz, int64_t pixels,
                        Matrix totals, Extent extent, Lookahead* lookahead) {
  poll_interrupt(double(pixels) * extent.rows * extent.columns);
  PADDLE_EXT_FOR_ACTIVE_ISA(add_outer_tiles)(windows, first, dz, pixels, totals, extent, lookahead);
}

void with_partial_gradients(const BackwardPass& pass, Callback<void(int64_t, Range, Matrix)> body) {
  const TrainedLayer& l = pass.layer;
  const Extent extent{pass.out.dweights ? l.groups * l.depth() : 0, l.outputs / l.groups};
  const int64_t step = pixel_step_for(round_up(extent.columns, kSlack)), size = extent.rows * step;
  const Scratch<float> room(pass.items.parts() * size);
  const auto partial = [&](int64_t part) { return Matrix{room.data() + part * size, step}; };
  pass.items.for_each_part([&](int64_t part, Range items) {
    std::fill_n(partial(part).data, size, 0.f);
    body(part, items, partial(part));
  });
  if (!pass.out.dweights) return;
  for (int64_t part = 1; part < pass.items.parts(); ++part)
    combine(Operator::kAdd, partial(0), partial(part), partial(0), extent);
  write_weights(l, partial(0), pass.out.dweights);
}

}  // namespace paddle_ext::cpu
