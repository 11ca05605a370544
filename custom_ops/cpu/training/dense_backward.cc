// A dense or grouped layer's backward pass, a few images at a time.
//
//              where Winograd's method wins                elsewhere
//   da         a convolution with the filters flipped      GEMM, then col2im
//   dweights   summed at the tiles' 36 points              outer products of windows and dz
#include "cpu/training/exact_zeros.h"
#include "cpu/training/winograd_tiles.h"

namespace paddle_ext::cpu {
namespace {

bool suits_winograd(const TrainedLayer& l) {
  return kernel_for(filters_of(l, nullptr)) == ConvKernel::kWinograd;
}

// Each part transforms its own sums back to taps, which only enough tiles repay.
bool winograd_wins_for_weights(const TrainedLayer& l, int64_t parts) {
  const int64_t tiles = l.batch * tiles_along(l.height) * tiles_along(l.width);
  return suits_winograd(l) && l.height.dilation == 1 && tiles >= 24 * parts &&
         tiles * 8 < l.pixels();
}

// The convolution from dz to da, or null where col2im is used.
std::unique_ptr<Convolution> flipped_convolution(const TrainedLayer& l) {
  const ConvAxis down = flipped(l.height), across = flipped(l.width);
  if (!suits_winograd(l) ||
      std::min({down.pad_before, down.pad_after, across.pad_before, across.pad_after}) < 0)
    return nullptr;
  const Scratch<float> moved(l.outputs * l.depth());
  for (int64_t input = 0; input < l.inputs; ++input) {
    for (int64_t output = 0; output < l.outputs; ++output) {
      const float* const filter = l.weights + (output * l.inputs + input) * l.taps();
      std::reverse_copy(filter, filter + l.taps(), &moved[(input * l.outputs + output) * l.taps()]);
    }
  }
  return Convolution::pack({moved.data(), nullptr, l.inputs, l.outputs, 3, 3, 1, down.dilation});
}

// For each group, the matrix that turns a pixel of dz into the gradient of its window, tap by tap.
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

// The same axis, once its padding is part of the image.
ConvAxis padded(const ConvAxis& a) {
  return {a.pad_before + a.in + a.pad_after, a.taps, a.stride, a.dilation, 0, 0, a.out};
}

void add_tiles(const TrainedLayer& l, const Tiles& tiles, const Points& sums) {
  constexpr int64_t kMostTiles = 72;  // so that their points stay in cache
  const Points a(kMostTiles, tiles.x.row_step), dz(kMostTiles, tiles.y.row_step);
  for_each_block({0, tiles.count()}, kMostTiles, [&](Range some) {
    tiles.transform(Winograd::inputs_to_points, some, nullptr, l.inputs, a, 0);
    tiles.transform(Winograd::outputs_to_points, some, nullptr, l.outputs, dz, 0);
    add_point_products(a, 0, dz, some.size(), sums, {l.inputs, l.outputs});
  });
}

}  // namespace

void dense_backward(const BackwardPass& pass) {
  const TrainedLayer& l = pass.layer;
  const ConvAxis &h = l.height, &w = l.width, down = padded(h), across = padded(w);
  const int64_t inputs = l.inputs / l.groups, outputs = l.outputs / l.groups, depth = l.depth();
  const int64_t pixels = h.out * w.out, parts = pass.items.parts();
  const bool wants_dx = pass.out.dx.data, wants_dweights = pass.out.dweights;
  const std::unique_ptr<Convolution> convolution = wants_dx ? flipped_convolution(l) : nullptr;
  const bool by_col2im = wants_dx && !convolution;
  const bool by_winograd = wants_dweights && winograd_wins_for_weights(l, parts);
  const auto makers = by_col2im ? window_makers(l) : std::vector<PackedMatrix>();
  // Small images go several at a time, so that each walk over the weights serves enough pixels.
  const int64_t together =
      std::min(ceil_div(by_winograd ? 1000 : 200, pixels), l.batch / parts + 1);

  with_partial_gradients(pass, [&](int64_t part, Range own, Matrix partial) {
    const Stage a(together * down.in, across.in, l.inputs, true),
        dz(together * h.out, w.out, l.outputs, false);
    const Stage da(wants_dx ? together * down.in : 0, across.in, l.inputs, false);
    const Points sums(by_winograd ? inputs : 0, partial.row_step);
    sums.clear();
    const auto top_of = [&](int64_t y) { return y / h.out * down.in + y % h.out * h.stride; };
    const Scratch<const float*> windows(together * pixels);
    for (int64_t i = 0; i < together * pixels; ++i)
      windows[i] = a.at(top_of(i / w.out), i % w.out * w.stride).data;
    // Calls body(the offset in a window, the row among the weights) for every `step`th tap.
    const auto for_each_tap = [&](int64_t group, int64_t step, const auto& body) {
      for (int64_t tap = 0; tap < l.taps(); tap += step) {
        const int64_t place = tap / w.taps * h.dilation * across.in + tap % w.taps * w.dilation;
        body(place * a.step() + group * inputs, tap * inputs);
      }
    };
    const auto add_to_weights = [&](Range some, int64_t group) {
      const int64_t adjoining = w.dilation * a.step() == inputs ? w.taps : 1;
      for_each_tap(group, adjoining, [&](int64_t offset, int64_t row) {
        add_outer_products(&windows[some.begin], offset,
                           dz.at(0, some.begin).from(0, group * outputs), some.size(),
                           partial.from(group * depth + row, 0), {adjoining * inputs, outputs});
      });
    };
    const auto col2im = [&](Range some, int64_t group) {
      const Scratch<float> made(some.size() * pixel_step_for(depth));
      const Matrix rows{made.data(), pixel_step_for(depth)};
      multiply(dz.at(0, some.begin).from(0, group * outputs), some.size(), makers[group],
               makers[group].all_panels(), {rows, {}, {}});
      for_each_group(some, w.out, [&](int64_t y, Range columns) {
        for_each_tap(group, 1, [&](int64_t offset, int64_t first) {
          const Matrix to{da.at(top_of(y), columns.begin * w.stride).data + offset,
                          w.stride * da.step()};
          combine(Operator::kAdd, to, rows.from(y * w.out + columns.begin - some.begin, first), to,
                  {columns.size(), inputs});
        });
      });
    };

    for_each_block(own, together, [&](Range images) {
      // Calls body(a row's pixels in the batch, its place inside the padding of `stage`).
      const auto for_each_row = [&](const Stage& stage, const auto& body) {
        for (int64_t y = 0; y < images.size() * h.in; ++y)
          body(pixels_in(images.begin * h.in + y, 1, w.in),
               stage.at(y / h.in * down.in + h.pad_before + y % h.in, w.pad_before));
      };
      pass.load_dz(part, pixels_in(images.begin, images.size(), pixels), dz.at(0, 0));
      if (wants_dweights) for_each_row(a, [&](Range row, Matrix to) { pass.load_a(row, to); });
      if (by_winograd) add_tiles(l, {images.size(), down, across, a.at(0, 0), dz.at(0, 0)}, sums);
      if (by_col2im) da.clear();
      for_each_block({0, images.size() * pixels}, PackedMatrix::kMostBlockRows, [&](Range some) {
        for (int64_t group = 0; group < l.groups; ++group) {
          if (by_col2im) col2im(some, group);
          if (wants_dweights && !by_winograd) add_to_weights(some, group);
        }
      });
      if (by_col2im)
        for_each_row(da, [&](Range row, Matrix from) { pass.store_dx(part, row, from); });
      for (int64_t i = 0; convolution && i < images.size(); ++i) {
        const ConvAxis height = flipped(h), width = flipped(w);
        const Image from = dz.image(i * h.out, h.out), to{da.at(0, 0).data, w.in, da.step(), h.in};
        convolution->run({height, width, from, to, {}, {}, {0, h.in}, {0, convolution->parts()}});
        restore_zero_windows(height, width, from, l.outputs, nullptr, to, l.inputs);
        pass.store_dx(part, pixels_in(images.begin + i, 1, h.in * w.in), da.at(0, 0));
      }
    });
    for (int64_t i = 0; by_winograd && i < inputs; ++i)
      Winograd::points_to_taps(sums.across(i), {partial.row(i), inputs * partial.row_step},
                               {1, outputs});
  });
}

}  // namespace paddle_ext::cpu
