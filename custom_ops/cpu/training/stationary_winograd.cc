// The weight-stationary products by the method of dense/winograd.h. The transformed filters are
// four times the weights, and change at every step. So they are made a panel at a time, and each
// panel meets all the run's tiles while it is in cache. A result that is not finite is made again
// by im2col.
#include <cassert>

#include "cpu/training/exact_zeros.h"
#include "cpu/training/weight_stationary.h"
#include "cpu/training/winograd_tiles.h"

namespace paddle_ext::cpu {
namespace {

constexpr int kPoints = Winograd::kPoints;

int64_t panel_width() { return 2 * float_lanes(active_isa()); }

// Tiles::transform of them all, in parallel.
bool transform_all(const Tiles& tiles, Winograd::Transform* function, const float* bias,
                   int64_t channels, const Points& points) {
  std::atomic<bool> are_finite{true};
  in_parallel(tiles.count(), 16.0 * kPoints * tiles.count() * channels, [&](Range own) {
    if (!tiles.transform(function, own, bias, channels, points, own.begin)) are_finite = false;
  });
  return are_finite;
}

// Calls body(its first column) for each panel.
void for_each_panel(const TrainedLayer& l, int64_t columns, Callback<void(int64_t)> body) {
  const int64_t panels = columns / panel_width();
  in_parallel(panels, l.multiply_adds(), [&](Range own) {
    for (int64_t panel = own.begin; panel < own.end; ++panel) {
      poll_interrupt(l.multiply_adds() / panels);
      body(panel * panel_width());
    }
  });
}

// Returns whether y is finite. If it `flips` the filters, it goes from the outputs to the inputs.
bool convolve(const TrainedLayer& l, const Tiles& tiles, const float* bias, bool flips) {
  constexpr int64_t kMostDepth = 512;
  const int64_t depth = flips ? l.outputs : l.inputs, columns = flips ? l.inputs : l.outputs;
  const int64_t width = panel_width(), count = tiles.count();
  float* const weights = const_cast<float*>(l.weights);
  const Points x(count, pixel_step_for(depth)), y(count, pixel_step_for(columns));
  transform_all(tiles, Winograd::inputs_to_points, nullptr, depth, x);
  for_each_panel(l, columns, [&](int64_t column) {
    for_each_block({0, depth}, kMostDepth, [&](Range some) {
      const Scratch<float> room(9 * some.size() * width);
      const Matrix taps{room.data(), width};
      if (!flips)
        copy({weights + column * l.depth() + 9 * some.begin, 1, l.depth()}, taps,
             {9 * some.size(), width});
      for (int64_t i = 0; flips && i < some.size(); ++i)
        copy({weights + (some.begin + i) * l.depth() + 9 * column, 1, 9},
             {taps.row(9 * i + 8), -width}, {9, width});
      // Each is a packed matrix of one panel, whose first row is its bias.
      const Points filters(1 + some.size(), width);
      Winograd::taps_to_points(taps, filters.across(1), {some.size(), width});
      for (int point = 0; point < kPoints; ++point) {
        std::fill_n(filters.at(point).data, width, 0.f);
        const PackedMatrix right(some.size(), width, {}, filters.at(point).data);
        assert(right.all_panels().size() == 1);
        const Matrix out = y.at(point).from(0, column);
        multiply(x.at(point).from(0, some.begin), count, right, right.all_panels(),
                 {out, some.begin > 0 ? out : Matrix{}, {}});
      }
    });
  });
  if (!transform_all(tiles, Winograd::points_to_outputs, bias, columns, y)) return false;
  const ConvAxis &h = tiles.height, &w = tiles.width;
  for (int64_t i = 0; i < tiles.images; ++i)
    restore_zero_windows(h, w, image_in(tiles.x, i, h.in, w.in), depth, bias,
                         image_in(tiles.y, i, h.out, w.out), columns);
  return true;
}

void make_z(const TrainedLayer& l, Matrix a, const float* bias, Matrix z) {
  if (!convolve(l, {l.batch, l.height, l.width, a, z}, bias, false))
    kIm2colProducts.make_z(l, a, bias, z);
}

void make_da(const TrainedLayer& l, Matrix dz, Matrix da) {
  if (!convolve(l, {l.batch, flipped(l.height), flipped(l.width), dz, da}, nullptr, true))
    kIm2colProducts.make_da(l, dz, da);
}

void make_dweights(const TrainedLayer& l, Matrix a, Matrix dz, float* dweights, bool adds) {
  // The points of a are kept as strips of a few inputs, one below another, so that each product
  // reads consecutive memory.
  constexpr int64_t kStrip = 48;
  const auto tiles_of = [&](int64_t input, int64_t output) {
    return Tiles{l.batch, l.height, l.width, a.from(0, input), dz.from(0, output)};
  };
  const int64_t width = panel_width(), count = tiles_of(0, 0).count();
  const Points x(ceil_div(l.inputs, kStrip) * count, kStrip);
  in_parallel(ceil_div(l.inputs, kStrip), 16.0 * kPoints * count * l.inputs, [&](Range strips) {
    for (int64_t i = strips.begin; i < strips.end; ++i)
      tiles_of(i * kStrip, 0)
          .transform(Winograd::inputs_to_points, {0, count}, nullptr,
                     std::min(kStrip, l.inputs - i * kStrip), x, i * count);
  });
  for_each_panel(l, l.outputs, [&](int64_t column) {
    const Points y(count, width), sums(kStrip, width);
    tiles_of(0, column).transform(Winograd::outputs_to_points, {0, count}, nullptr, width, y, 0);
    for_each_group({0, l.inputs}, kStrip, [&](int64_t strip, Range some) {
      sums.clear();
      add_point_products(x, strip * count, y, count, sums, {some.size(), width});
      const Extent extent{width, 9 * some.size()};
      const Scratch<float> room(2 * extent.rows * extent.columns);
      const Matrix taps{room.data(), width}, filters{taps.row(extent.columns), extent.columns};
      const Matrix out{dweights + column * l.depth() + 9 * strip * kStrip, l.depth()};
      Winograd::points_to_taps(sums.across(0), taps, {some.size(), width});
      copy(taps.transposed(), adds ? filters : out, extent);
      if (adds) combine(Operator::kAdd, out, filters, out, extent);
    });
  });
}

}  // namespace

const StationaryProducts kWinogradProducts{make_z, make_dweights, make_da};

}  // namespace paddle_ext::cpu
