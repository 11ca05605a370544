#include "cpu/training/backward.h"

#include "cpu/dense/matrix.h"
#include "cpu/elementwise/elementwise.h"
#include "cpu/training/exact_zeros.h"

#define PADDLE_EXT_SIMD_SOURCE "cpu/training/outer_simd.h"
#include "cpu/simd/for_each_isa.h"

namespace paddle_ext::cpu {

void add_outer_products(const float* const* windows, int64_t first, Matrix dz, int64_t pixels,
                        Matrix totals, Extent extent, Lookahead* lookahead) {
  poll_interrupt(double(pixels) * extent.rows * extent.columns);
  PADDLE_EXT_FOR_ACTIVE_ISA(add_outer_tiles)(windows, first, dz, pixels, totals, extent, lookahead);
}

void Backward::write_weights() {
  const Matrix total = totals_of(0);
  for (int64_t part = 1; part < units_.parts(); ++part)
    combine(Operator::kAdd, total, totals_of(part), total, {total_rows_, columns_});
  if (l_.is_linear) return copy(total, {out_.dweights, l_.outputs}, {l_.inputs, l_.outputs});
  if (is_depthwise(l_))
    return copy(total.transposed(), {out_.dweights, l_.taps()}, {l_.outputs, l_.taps()});
  // A few inputs at a time, with their taps brought together, are then transposed.
  constexpr int64_t kInputs = 16;
  const int64_t inputs = l_.inputs / l_.groups, taps = l_.taps();
  const Scratch<float> rows(kInputs * taps * total_step_);
  for (int64_t group = 0; group < l_.groups; ++group) {
    for_each_block({0, inputs}, taps > 1 ? kInputs : inputs, [&](Range some) {
      const Matrix own = total.from(group * l_.depth() + some.begin, 0);
      for (int64_t tap = 0; tap < taps && taps > 1; ++tap)
        copy(own.from(tap * inputs, 0), {&rows[tap * total_step_], taps * total_step_},
             {some.size(), columns_});
      copy({taps > 1 ? rows.data() : own.data, 1, total_step_},
           {out_.dweights + group * columns_ * l_.depth() + some.begin * taps, l_.depth()},
           {columns_, some.size() * taps});
    });
  }
}

void Backward::pointwise() {
  const Scratch<char> room(PackedMatrix::room_for(l_.outputs, l_.inputs));
  PackedMatrix back(l_.outputs, l_.inputs, {}, room.data());
  if (out_.dx.data) back.pack(weight_matrix(l_).transposed(), nullptr);
  for_each_part([&](int64_t part, Range units) {
    for (int64_t unit = units.begin; unit < units.end; ++unit) {
      const Range pixels = share({0, l_.pixels()}, unit, units_.count());
      const int64_t first = pixels.begin, count = pixels.size();
      const Stage dz(1, count, l_.outputs, false), a(1, count, l_.inputs, false);
      load_dz(part, first, count, dz.at(0, 0));
      const double work = double(count) * l_.inputs * l_.outputs;
      Lookahead next = lookahead(work * (!!out_.dweights + !!out_.dx.data), pixels, after(pixels),
                                 after(pixels));
      if (out_.dweights) {
        load_a(first, count, a.at(0, 0));
        const Scratch<const float*> windows(count);
        for (int64_t i = 0; i < count; ++i) windows[i] = a.at(0, i).data;
        add_outer_products(windows.data(), 0, dz.at(0, 0), count, totals_of(part),
                           {l_.inputs, l_.outputs}, &next);
      }
      if (!out_.dx.data) continue;
      const Matrix da = l_.prologue.is_identity() ? out_.dx.from(first, 0) : a.at(0, 0);
      multiply(dz.at(0, 0), count, back, back.all_panels(), {da, {}, {}, &next});
      store_dx(part, first, count, da);
    }
  });
}

void layer_backward(const TrainedLayer& layer, Matrix x, const Upstream& upstream,
                    const LayerGradients& out) {
  TrainedLayer l = layer;
  l.sums_directly =
      may_use_tiles_backward(l) && (has_counting_filters(l) || (x.data && has_zero_window(l, x)));
  Backward(l, x, upstream, out).run();
}

}  // namespace paddle_ext::cpu
