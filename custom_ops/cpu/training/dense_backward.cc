// A dense or grouped layer's backward pass, a few images at a time.
//
// Where Winograd's method applies, dx is a convolution with the filters turned round, and the
// weights' gradient is summed at its 36 points. Otherwise each pixel of dz makes a window, which is
// added to the padded image.
#include "cpu/dense/winograd.h"
#include "cpu/elementwise/elementwise.h"
#include "cpu/training/backward.h"
#include "cpu/training/exact_zeros.h"

namespace paddle_ext::cpu {
namespace {

using Winograd = WinogradConvolution;

Filters outline_of(const TrainedLayer& l) {
  return {nullptr,       nullptr,      l.inputs, l.outputs,
          l.height.taps, l.width.taps, l.groups, spacing_of(l.height, l.width)};
}

// Null if it would not gain.
std::unique_ptr<Convolution> turned_convolution(const TrainedLayer& l) {
  Filters filters = outline_of(l);
  const ConvAxis down = turned(l.height), across = turned(l.width);
  if (l.sums_directly || !Winograd::takes(filters) ||
      std::min({down.pad_before, down.pad_after, across.pad_before, across.pad_after}) < 0)
    return nullptr;
  const Scratch<float> moved(l.outputs * l.depth());
  for (int64_t input = 0; input < l.inputs; ++input) {
    for (int64_t output = 0; output < l.outputs; ++output) {
      const float* const filter = l.weights + (output * l.inputs + input) * l.taps();
      std::reverse_copy(filter, filter + l.taps(), &moved[(input * l.outputs + output) * l.taps()]);
    }
  }
  filters.weights = moved.data();
  return Convolution::pack(filters);
}

// For each group, what turns a pixel of dz into a window, tap by tap.
std::vector<PackedMatrix> window_makers(const TrainedLayer& l) {
  const int64_t inputs = l.inputs / l.groups, outputs = l.outputs / l.groups, depth = l.depth();
  const Scratch<float> moved(l.outputs * depth);
  for (int64_t at = 0; at < l.outputs * depth; at += depth)
    copy({const_cast<float*>(l.weights) + at, 1, l.taps()}, {&moved[at], inputs},
         {l.taps(), inputs});
  std::vector<PackedMatrix> makers;
  for (int64_t group = 0; group < l.groups; ++group)
    makers.emplace_back(outputs, depth).pack({&moved[group * outputs * depth], depth}, nullptr);
  return makers;
}

}  // namespace

// Row i of `points` holds the sums at point i, as totals_of holds a tap's.
void Backward::add_by_tiles(const Stage& a, const Stage& dz, int64_t images, Matrix points) const {
  constexpr int64_t kMostTiles = 72;
  const ConvAxis down{padded(h_), 3, 1, 1, 0, 0, h_.out}, across{padded(w_), 3, 1, 1, 0, 0, w_.out};
  const int64_t each = tiles_along(h_) * tiles_along(w_);
  const auto pitch = [](const Stage& of) { return round_up(kMostTiles * of.step(), 32) + kSlack; };
  const Scratch<float> room(Winograd::kPoints * (pitch(a) + pitch(dz))),
      zeros(l_.inputs + l_.outputs);
  std::fill_n(zeros.data(), l_.inputs + l_.outputs, 0.f);
  const Matrix left{room.data(), pitch(a)}, right{left.row(Winograd::kPoints), pitch(dz)};
  const float* windows[kMostTiles];
  for_each_block({0, images * each}, kMostTiles, [&](Range tiles) {
    for (int64_t i = 0; i < tiles.size(); ++i) {
      const int64_t image = (tiles.begin + i) / each, tile = (tiles.begin + i) % each;
      const int64_t y = tile / tiles_along(w_) * Winograd::kOutputs,
                    x = tile % tiles_along(w_) * Winograd::kOutputs;
      const ConvRows job{down,
                         across,
                         a.image(image * down.in, down.in),
                         dz.image(image * down.out, down.out),
                         {},
                         {},
                         {},
                         {}};
      Winograd::inputs_to_points(job, y, x, zeros.data(), l_.inputs, left.from(0, i * a.step()));
      Winograd::outputs_to_points(job, y, x, zeros.data(), l_.outputs,
                                  right.from(0, i * dz.step()));
      windows[i] = left.data + i * a.step();
    }
    for (int point = 0; point < Winograd::kPoints; ++point) {
      add_outer_products(windows, point * left.row_step, {right.row(point), dz.step()},
                         tiles.size(), {points.row(point), total_step_}, {l_.inputs, l_.outputs});
    }
  });
}

void Backward::dense() {
  const int64_t inputs = l_.inputs / l_.groups, depth = l_.depth(), pixels = h_.out * w_.out;
  const std::unique_ptr<Convolution> convolution = out_.dx.data ? turned_convolution(l_) : nullptr;
  const std::vector<PackedMatrix> makers =
      out_.dx.data && !convolution ? window_makers(l_) : std::vector<PackedMatrix>();
  const int64_t tiles = l_.batch * tiles_along(h_) * tiles_along(w_);
  const bool by_tiles = out_.dweights && !l_.sums_directly && Winograd::takes(outline_of(l_)) &&
                        spacing_of(h_, w_) == 1 && tiles >= 24 * units_.parts() &&
                        tiles * 8 < l_.pixels();
  // Enough to repay a trip over the weights.
  const int64_t together =
      std::min(ceil_div(by_tiles ? 1000 : 200, pixels), l_.batch / units_.parts() + 1);

  for_each_part([&](int64_t part, Range own) {
    const Stage a(together * padded(h_), padded(w_), l_.inputs, true),
        dz(together * h_.out, w_.out, l_.outputs, false);
    const Stage da(out_.dx.data ? together * padded(h_) : 0, padded(w_), l_.inputs, false);
    const int64_t pitch = by_tiles ? inputs * total_step_ + kSlack : 0;
    const Scratch<float> points(Winograd::kPoints * pitch);
    std::fill_n(points.data(), Winograd::kPoints * pitch, 0.f);
    const auto top_of = [&](int64_t y) { return y / h_.out * padded(h_) + y % h_.out * h_.stride; };
    const Scratch<const float*> windows(together * pixels);
    for (int64_t i = 0; i < together * pixels; ++i)
      windows[i] = a.at(top_of(i / w_.out), i % w_.out * w_.stride).data;
    // Calls body(the offset in a window, the row among the weights) for every `step`th tap.
    const auto for_each_tap = [&](int64_t group, int64_t step, const auto& body) {
      for (int64_t tap = 0; tap < l_.taps(); tap += step) {
        const int64_t place =
            tap / w_.taps * h_.dilation * padded(w_) + tap % w_.taps * w_.dilation;
        body(place * a.step() + group * inputs, tap * inputs);
      }
    };
    const auto add_to_weights = [&](Range some, int64_t group) {
      const int64_t adjoining = w_.dilation * a.step() == inputs ? w_.taps : 1;
      for_each_tap(group, adjoining, [&](int64_t offset, int64_t row) {
        add_outer_products(&windows[some.begin], offset,
                           dz.at(0, some.begin).from(0, group * columns_), some.size(),
                           totals_of(part).from(group * depth + row, 0),
                           {adjoining * inputs, columns_});
      });
    };
    const auto add_windows = [&](Range some, int64_t group) {
      const Scratch<float> made(some.size() * pixel_step_for(depth));
      const Matrix rows{made.data(), pixel_step_for(depth)};
      multiply(dz.at(0, some.begin).from(0, group * columns_), some.size(), makers[group],
               makers[group].all_panels(), {rows, {}, {}});
      for_each_group(some, w_.out, [&](int64_t y, Range columns) {
        for_each_tap(group, 1, [&](int64_t offset, int64_t first) {
          const Matrix to{da.at(top_of(y), columns.begin * w_.stride).data + offset,
                          w_.stride * da.step()};
          combine(Operator::kAdd, to, rows.from(y * w_.out + columns.begin - some.begin, first), to,
                  {columns.size(), inputs});
        });
      });
    };

    for_each_block(own, together, [&](Range images) {
      const auto for_each_row = [&](const Stage& stage, const auto& body) {
        for (int64_t y = 0; y < images.size() * h_.in; ++y)
          body((images.begin * h_.in + y) * w_.in,
               stage.at(y / h_.in * padded(h_) + h_.pad_before + y % h_.in, w_.pad_before));
      };
      load_dz(part, images.begin * pixels, images.size() * pixels, dz.at(0, 0));
      if (out_.dweights)
        for_each_row(a, [&](int64_t first, Matrix to) { load_a(first, w_.in, to); });
      if (by_tiles) add_by_tiles(a, dz, images.size(), {points.data(), pitch});
      if (!makers.empty()) da.clear();
      for_each_block({0, images.size() * pixels}, PackedMatrix::kMostBlockRows, [&](Range some) {
        for (int64_t group = 0; group < l_.groups; ++group) {
          if (!makers.empty()) add_windows(some, group);
          if (out_.dweights && !by_tiles) add_to_weights(some, group);
        }
      });
      if (!makers.empty())
        for_each_row(da, [&](int64_t first, Matrix from) { store_dx(part, first, w_.in, from); });
      for (int64_t i = 0; convolution && i < images.size(); ++i) {
        const ConvAxis down = turned(h_), across = turned(w_);
        const Image from = dz.image(i * h_.out, h_.out),
                    to{da.at(0, 0).data, w_.in, da.step(), h_.in};
        convolution->run({down, across, from, to, {}, {}, {0, h_.in}, {0, convolution->parts()}});
        restore_zero_windows(down, across, from, l_.outputs, nullptr, to, l_.inputs);
        store_dx(part, (images.begin + i) * h_.in * w_.in, h_.in * w_.in, da.at(0, 0));
      }
    });
    if (!by_tiles) return;
    const float* factors[Winograd::kPoints];
    for (int point = 0; point < Winograd::kPoints; ++point)
      factors[point] = Winograd::factors().row(point);
    add_outer_products(factors, 0, {points.data(), pitch}, Winograd::kPoints,
                       {totals_of(part).data, inputs * total_step_},
                       {l_.taps(), inputs * total_step_});
  });
}

}  // namespace paddle_ext::cpu
