// The filters' points are four times the weights, and change at every step. So they are made a
// panel at a time, and each meets all the run's tiles at once.
#include "cpu/dense/winograd.h"
#include "cpu/elementwise/elementwise.h"
#include "cpu/training/exact_zeros.h"
#include "cpu/training/heavy.h"

namespace paddle_ext::cpu {
using Winograd = WinogradConvolution;
}

#define PADDLE_EXT_SIMD_SOURCE "cpu/training/filters_simd.h"
#include "cpu/simd/for_each_isa.h"

namespace paddle_ext::cpu::by_tiles {
namespace {

constexpr int kPoints = Winograd::kPoints;
constexpr int64_t kMostDepth = 512;

int64_t panel_width() { return 2 * float_lanes(active_isa()); }

// A matrix for each point, an odd number of cache lines apart so that they share no set.
class Points {
 public:
  Points(int64_t rows, int64_t step)
      : step_(step), pitch_(round_up(rows * step, 32) + 16), room_(kPoints * pitch_) {}

  Matrix at(int point) const { return {&room_[point * pitch_], step_}; }
  // The same row of each.
  Matrix across(int64_t row) const { return {&room_[row * step_], pitch_}; }

 private:
  int64_t step_, pitch_;
  Scratch<float> room_;
};

// The tiles of a run, for a convolution from x to y.
struct Tiles {
  int64_t images;
  ConvAxis height, width;
  Matrix x, y;

  int64_t count() const { return images * tiles_along(height) * tiles_along(width); }

  // Returns whether all tiles are finite, if the function tells.
  template <class Transform>
  bool transform(Transform function, const float* bias, int64_t channels,
                 const Points& points) const {
    const std::vector<float> zeros(channels);
    const int64_t across = tiles_along(width), each = tiles_along(height) * across;
    std::atomic<bool> all{true};
    in_parallel(count(), 16.0 * kPoints * count() * channels, [&](Range own) {
      for (int64_t i = own.begin; i < own.end; ++i) {
        const Function none;
        const ConvRows job{height,
                           width,
                           image_in(x, i / each, height.in, width.in),
                           image_in(y, i / each, height.out, width.out),
                           {},
                           none,
                           {0, height.out},
                           {}};
        const auto call = [&] {
          return function(job, i % each / across * Winograd::kOutputs,
                          i % across * Winograd::kOutputs, bias ? bias : zeros.data(), channels,
                          points.across(i));
        };
        if constexpr (std::is_void_v<decltype(call())>)
          call();
        else if (!call())
          all = false;
      }
    });
    return all;
  }
};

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

// Returns whether y is finite. If it `turns` the filters, it goes from the outputs to the inputs.
bool convolve(const TrainedLayer& l, const Tiles& tiles, const float* bias, bool turns) {
  const int64_t depth = turns ? l.outputs : l.inputs, columns = turns ? l.inputs : l.outputs;
  const int64_t width = panel_width(), count = tiles.count();
  float* const weights = const_cast<float*>(l.weights);
  const Points x(count, pixel_step_for(depth)), y(count, pixel_step_for(columns));
  tiles.transform(Winograd::inputs_to_points, nullptr, depth, x);
  for_each_panel(l, columns, [&](int64_t column) {
    for_each_block({0, depth}, kMostDepth, [&](Range some) {
      const Scratch<float> room(9 * some.size() * width);
      const Matrix taps{room.data(), width};
      if (!turns)
        copy({weights + column * l.depth() + 9 * some.begin, 1, l.depth()}, taps,
             {9 * some.size(), width});
      for (int64_t i = 0; turns && i < some.size(); ++i)
        copy({weights + (some.begin + i) * l.depth() + 9 * column, 1, 9}, taps.from(9 * i, 0),
             {9, width});
      // Each is a packed matrix of one panel, whose first row is its bias.
      const Points filters(1 + some.size(), width);
      PADDLE_EXT_FOR_ACTIVE_ISA(taps_to_points)(taps, filters.across(1), {some.size(), width},
                                                turns);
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
  if (!tiles.transform(Winograd::points_to_outputs, bias, columns, y)) return false;
  const ConvAxis &h = tiles.height, &w = tiles.width;
  for (int64_t i = 0; i < tiles.images; ++i)
    restore_zero_windows(h, w, image_in(tiles.x, i, h.in, w.in), depth, bias,
                         image_in(tiles.y, i, h.out, w.out), columns);
  return true;
}

}  // namespace

bool takes(const TrainedLayer& l) {
  constexpr int64_t kWidestPanel = 2 * float_lanes(Isa::kAvx512), kFewestTiles = 4;
  const int64_t tiles = l.batch * tiles_along(l.height) * tiles_along(l.width);
  return !l.sums_directly && l.height.taps == 3 && l.width.taps == 3 &&
         spacing_of(l.height, l.width) == 1 && l.inputs % kWidestPanel == 0 &&
         l.outputs % kWidestPanel == 0 && tiles >= kFewestTiles && 6 * tiles <= l.pixels();
}

void make_z(const TrainedLayer& l, Matrix a, const float* bias, Matrix z) {
  if (!convolve(l, {l.batch, l.height, l.width, a, z}, bias, false))
    by_windows::make_z(l, a, bias, z);
}

void make_da(const TrainedLayer& l, Matrix dz, Matrix da) {
  if (!convolve(l, {l.batch, turned(l.height), turned(l.width), dz, da}, nullptr, true))
    by_windows::make_da(l, dz, da);
}

void make_dweights(const TrainedLayer& l, Matrix a, Matrix dz, float* dweights, bool adds) {
  const Tiles tiles{l.batch, l.height, l.width, a, dz};
  const int64_t width = panel_width(), count = tiles.count();
  const Points by_input(l.inputs, count), y(count, pixel_step_for(std::max(l.inputs, l.outputs)));
  tiles.transform(Winograd::inputs_to_points, nullptr, l.inputs, y);
  in_parallel(kPoints, 8.0 * kPoints * count * l.inputs, [&](Range own) {
    for (int point = own.begin; point < own.end; ++point)
      copy(y.at(point).transposed(), by_input.at(point), {l.inputs, count});
  });
  tiles.transform(Winograd::outputs_to_points, nullptr, l.outputs, y);
  for_each_panel(l, l.outputs, [&](int64_t column) {
    const Points packed(1 + count, width);
    const auto right = [&](int point) {
      return PackedMatrix(count, width, {}, packed.at(point).data);
    };
    for (int point = 0; point < kPoints; ++point)
      right(point).pack(y.at(point).from(0, column), nullptr);
    for_each_block({0, l.inputs}, PackedMatrix::kMostBlockRows, [&](Range some) {
      const Points sums(some.size(), width);
      for (int point = 0; point < kPoints; ++point) {
        const PackedMatrix own = right(point);
        multiply(by_input.at(point).from(some.begin, 0), some.size(), own, own.all_panels(),
                 {sums.at(point), {}, {}});
      }
      const Extent extent{width, 9 * some.size()};
      const Scratch<float> room(2 * extent.rows * extent.columns);
      const Matrix taps{room.data(), width}, filters{taps.row(extent.columns), extent.columns};
      const Matrix out{dweights + column * l.depth() + 9 * some.begin, l.depth()};
      PADDLE_EXT_FOR_ACTIVE_ISA(points_to_taps)(sums.across(0), taps, {some.size(), width});
      copy(taps.transposed(), adds ? filters : out, extent);
      if (adds) combine(Operator::kAdd, out, filters, out, extent);
    });
  });
}

}  // namespace paddle_ext::cpu::by_tiles
