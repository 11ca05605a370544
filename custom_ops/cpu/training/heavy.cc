#include "cpu/training/heavy.h"

#include "cpu/training/backward.h"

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

// Calls body(part, the first pixel, their count, their rows of `rows`) for a few pixels at a time.
void for_each_share(int64_t parts, Range pixels, Matrix rows,
                    Callback<void(int64_t, int64_t, int64_t, Matrix)> body) {
  in_parallel(parts, 8.0 * pixels.size() * rows.row_step, [&](Range own) {
    for (int64_t part = own.begin; part < own.end; ++part) {
      for_each_block(share(pixels, part, parts), 64, [&](Range some) {
        body(part, some.begin, some.size(), rows.from(some.begin - pixels.begin, 0));
      });
    }
  });
}

}  // namespace

bool is_heavy(const TrainedLayer& l) {
  if (is_pointwise(l)) return l.inputs * l.outputs >= 256 * 256;
  constexpr int64_t kLargestImage = 64 * 64;  // a larger one repays the weights by itself
  const int64_t pixels = std::max(l.height.in * l.width.in, l.height.out * l.width.out);
  if (l.groups > 1 || pixels > kLargestImage) return false;
  if (by_tiles::takes(l)) return l.inputs * l.outputs >= 192 * 192;
  // Fewer outputs would not repay gathering the windows, and stride 1 has Winograd's kernels.
  return l.outputs >= 192 && l.inputs >= 64 &&
         (spacing_of(l.height, l.width) == 0 || l.inputs * l.outputs > 256 * 256);
}

void heavy_forward(const TrainedLayer& l, Matrix x, const float* bias, Matrix z, const Units& units,
                   ChannelSums* sums) {
  const bool is_staged = !l.prologue.is_identity();
  const auto make_z = by_tiles::takes(l) ? by_tiles::make_z : by_windows::make_z;
  for_each_run(l, [&](const TrainedLayer& run, Range in, Range out) {
    const Stage stage(is_staged, in.size(), l.inputs, false);
    const Matrix a = is_staged ? stage.at(0, 0) : x.from(in.begin, 0);
    if (is_staged) {
      for_each_share(units.parts(), in, a, [&](int64_t, int64_t first, int64_t count, Matrix to) {
        normalise(l.prologue, x.from(first, 0), to, {count, l.inputs});
      });
    }
    make_z(run, a, bias, z.from(out.begin, 0));
    if (!sums) return;
    for_each_share(units.parts(), out, z.from(out.begin, 0),
                   [&](int64_t part, int64_t, int64_t count, Matrix rows) {
                     add_moments(rows, {count, l.outputs}, sums->of_part(part));
                   });
  });
}

void Backward::heavy() {
  const bool stages_a = !l_.prologue.is_identity(), stages_dz = !upstream_.norm.is_identity();
  const bool has_tiles = by_tiles::takes(l_);
  const auto make_dweights = has_tiles ? by_tiles::make_dweights : by_windows::make_dweights;
  const auto make_da = has_tiles ? by_tiles::make_da : by_windows::make_da;
  for_each_run(l_, [&](const TrainedLayer& run, Range in, Range out) {
    const Stage a_stage(stages_a, in.size(), l_.inputs, false),
        dz_stage(stages_dz, out.size(), l_.outputs, false);
    const auto a_or = [&](Matrix given) {
      return stages_a ? a_stage.at(0, 0) : given.from(in.begin, 0);
    };
    const Matrix dz = stages_dz ? dz_stage.at(0, 0) : upstream_.du.from(out.begin, 0);
    for_each_share(units_.parts(), out, dz, [&](auto... share) { load_dz(share...); });
    if (out_.dweights) {
      if (stages_a)
        for_each_share(units_.parts(), in, a_or(x_),
                       [&](int64_t, auto... share) { load_a(share...); });
      make_dweights(run, a_or(x_), dz, out_.dweights, out.begin > 0);
    }
    if (!out_.dx.data) return;
    make_da(run, dz, a_or(out_.dx));
    for_each_share(units_.parts(), in, a_or(out_.dx), [&](auto... share) { store_dx(share...); });
  });
}

}  // namespace paddle_ext::cpu
