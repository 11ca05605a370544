// A pointwise layer with many weights. Its products outweigh all else, so each takes a long run of
// pixels, and threads share the weights instead of each keeping sums for all of them.
#include "cpu/dense/product.h"
#include "cpu/training/backward.h"

namespace paddle_ext::cpu {
namespace {

constexpr int64_t kMostPixels = 1024;

Matrix transposed(Matrix x) { return {x.data, x.column_step, x.row_step}; }

// Calls body(part, its pixels) for the parts of a run.
void for_each_share(const Units& units, Range run, int64_t channels,
                    Callback<void(int64_t, Range)> body) {
  parallel_for(units.parts(), 8.0 * run.size() * channels, [&](int64_t begin, int64_t end) {
    [[maybe_unused]] const FlushDenormals flushing;
    for (int64_t part = begin; part < end; ++part)
      for_each_block(share(run, part, units.parts()), 64, [&](Range some) { body(part, some); });
  });
}

}  // namespace

void wide_forward(const TrainedLayer& l, Matrix x, const float* bias, Matrix z, const Units& units,
                  ChannelSums* sums) {
  const bool is_staged = !l.prologue.is_identity();
  for_each_block({0, l.pixels()}, kMostPixels, [&](Range run) {
    const Stage stage(is_staged, run.size(), l.inputs, false);
    const Matrix a = is_staged ? stage.at(0, 0) : x.from(run.begin, 0);
    if (is_staged) {
      for_each_share(units, run, l.inputs, [&](int64_t, Range some) {
        normalise(l.prologue, x.from(some.begin, 0), a.from(some.begin - run.begin, 0),
                  {some.size(), l.inputs});
      });
    }
    multiply_afresh({a, weight_matrix(l), run.size(), l.inputs, l.outputs, bias},
                    z.from(run.begin, 0));
    if (!sums) return;
    for_each_share(units, run, l.outputs, [&](int64_t part, Range some) {
      add_moments(z.from(some.begin, 0), {some.size(), l.outputs}, sums->of_part(part));
    });
  });
}

void Backward::wide() {
  const bool stages_a = !l_.prologue.is_identity(), stages_dz = !upstream_.norm.is_identity();
  for_each_block({0, l_.pixels()}, kMostPixels, [&](Range run) {
    const Stage a_stage(stages_a, run.size(), l_.inputs, false),
        dz_stage(stages_dz, run.size(), l_.outputs, false);
    const Matrix a = stages_a ? a_stage.at(0, 0) : x_.from(run.begin, 0),
                 dz = stages_dz ? dz_stage.at(0, 0) : upstream_.du.from(run.begin, 0);
    for_each_share(units_, run, l_.inputs + l_.outputs, [&](int64_t part, Range some) {
      load_dz(part, some.begin, some.size(), dz.from(some.begin - run.begin, 0));
      if (stages_a && out_.dweights)
        load_a(some.begin, some.size(), a.from(some.begin - run.begin, 0));
    });
    if (out_.dweights) {
      const Product product = l_.is_linear
                                  ? Product{transposed(a), dz, l_.inputs, run.size(), l_.outputs}
                                  : Product{transposed(dz), a, l_.outputs, run.size(), l_.inputs};
      multiply_afresh(product, {out_.dweights, product.columns}, run.begin > 0);
    }
    if (!out_.dx.data) return;
    const Matrix da = stages_a ? a : out_.dx.from(run.begin, 0);
    multiply_afresh({dz, transposed(weight_matrix(l_)), run.size(), l_.outputs, l_.inputs}, da);
    if (!stages_a) return;
    for_each_share(units_, run, l_.inputs, [&](int64_t part, Range some) {
      store_dx(part, some.begin, some.size(), da.from(some.begin - run.begin, 0));
    });
  });
}

}  // namespace paddle_ext::cpu
