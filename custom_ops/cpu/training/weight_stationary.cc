#include "cpu/training/weight_stationary.h"

namespace paddle_ext::cpu {
namespace {

constexpr int64_t kPixelsARun = 1024;

// Calls body(the run, its pixels of x, and those of z).
void for_each_run(TrainedLayer l, Callback<void(const TrainedLayer&, Range, Range)> body) {
  if (is_pointwise(l)) l.batch = l.pixels(), l.height = l.width = TrainedLayer::kOnePixel;
  const int64_t in = l.height.in * l.width.in, out = l.height.out * l.width.out;
  for_each_block({0, l.batch}, ceil_div(kPixelsARun, out), [&](Range run) {
    l.batch = run.size();
    body(l, {run.begin * in, run.end * in}, {run.begin * out, run.end * out});
  });
}

// Calls body(part, a few of the pixels, their rows of `rows`) in parallel.
void for_each_piece(const WorkItems& items, Range pixels, Matrix rows,
                    Callback<void(int64_t, Range, Matrix)> body) {
  in_parallel(items.parts(), 8.0 * pixels.size() * rows.row_step, [&](Range own) {
    for (int64_t part = own.begin; part < own.end; ++part) {
      for_each_block(share(pixels, part, items.parts()), 64, [&](Range some) {
        body(part, some, rows.from(some.begin - pixels.begin, 0));
      });
    }
  });
}

}  // namespace

void run_stationary(const ForwardPass& pass, const StationaryProducts& products) {
  const bool stages_a = !pass.layer.prologue.is_identity();
  for_each_run(pass.layer, [&](const TrainedLayer& run, Range in, Range out) {
    const Stage stage(stages_a, in.size(), run.inputs, false);
    const Matrix a = stages_a ? stage.at(0, 0) : pass.x.from(in.begin, 0),
                 z = pass.z.from(out.begin, 0);
    if (stages_a)
      for_each_piece(pass.items, in, a,
                     [&](int64_t, Range some, Matrix to) { pass.load_a(some, to); });
    products.make_z(run, a, pass.bias, z);
    if (!pass.moments) return;
    for_each_piece(pass.items, out, z,
                   [&](int64_t part, Range some, Matrix) { pass.add_moments_of(part, some); });
  });
}

void run_stationary(const BackwardPass& pass, const StationaryProducts& products) {
  const bool stages_a = !pass.layer.prologue.is_identity(),
             stages_dz = !pass.upstream.norm.is_identity();
  for_each_run(pass.layer, [&](const TrainedLayer& run, Range in, Range out) {
    const Stage a_stage(stages_a, in.size(), run.inputs, false),
        dz_stage(stages_dz, out.size(), run.outputs, false);
    const Matrix dz = stages_dz ? dz_stage.at(0, 0) : pass.upstream.du.from(out.begin, 0);
    for_each_piece(pass.items, out, dz, [&](auto... piece) { pass.load_dz(piece...); });
    if (pass.out.dweights) {
      const Matrix a = stages_a ? a_stage.at(0, 0) : pass.x.from(in.begin, 0);
      if (stages_a)
        for_each_piece(pass.items, in, a, [&](int64_t, auto... piece) { pass.load_a(piece...); });
      products.make_dweights(run, a, dz, pass.out.dweights, out.begin > 0);
    }
    if (!pass.out.dx.data) return;
    const Matrix da = stages_a ? a_stage.at(0, 0) : pass.out.dx.from(in.begin, 0);
    products.make_da(run, dz, da);
    for_each_piece(pass.items, in, da, [&](auto... piece) { pass.store_dx(piece...); });
  });
}

}  // namespace paddle_ext::cpu
