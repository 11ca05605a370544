#include "cpu/dense/matrix.h"
#include "cpu/dense/winograd.h"
#include "cpu/training/exact_zeros.h"
#include "cpu/training/heavy.h"

namespace paddle_ext::cpu {
namespace {

void multiply_pixels(const TrainedLayer& l, Matrix x, const float* bias, Matrix z,
                     const Units& units, ChannelSums* sums) {
  const Scratch<char> room(PackedMatrix::room_for(l.inputs, l.outputs));
  PackedMatrix weights(l.inputs, l.outputs, {}, room.data());
  weights.pack(weight_matrix(l), bias);
  units.for_each_part([&](int64_t part, Range own) {
    for (int64_t unit = own.begin; unit < own.end; ++unit) {
      const Range pixels = share({0, l.pixels()}, unit, units.count());
      const Scratch<float> stage(pixels.size() * pixel_step_for(l.inputs));
      Matrix a = x.from(pixels.begin, 0);
      if (!l.prologue.is_identity()) {
        const Matrix given = std::exchange(a, {stage.data(), pixel_step_for(l.inputs)});
        normalise(l.prologue, given, a, {pixels.size(), l.inputs});
      }
      Lookahead next(double(pixels.size()) * l.inputs * l.outputs);
      next.add(z, after(pixels)), next.add(x, after(pixels));
      multiply(a, pixels.size(), weights, weights.all_panels(),
               {z.from(pixels.begin, 0), {}, {}, &next});
      if (sums)
        add_moments(z.from(pixels.begin, 0), {pixels.size(), l.outputs}, sums->of_part(part));
    }
  });
}

void convolve_images(const TrainedLayer& l, Matrix x, const float* bias, Matrix z,
                     const Units& units, ChannelSums* sums) {
  const ConvAxis &h = l.height, &w = l.width;
  const Filters filters{l.weights, bias,   l.outputs, l.inputs / l.groups,
                        h.taps,    w.taps, l.groups,  spacing_of(h, w)};
  const bool suits_tiles = WinogradConvolution::takes(filters) || WideConvolution::takes(filters);
  const std::unique_ptr<Convolution> convolution = suits_tiles && l.sums_directly
                                                       ? std::make_unique<DenseConvolution>(filters)
                                                       : Convolution::pack(filters);
  const int64_t band = is_depthwise(l) ? band_rows(l) : h.out, step = pixel_step_for(l.inputs);
  const int64_t held = band == h.out ? h.in : std::min((band - 1) * h.stride + h.reach(), h.in);
  const bool is_staged = !l.prologue.is_identity();
  units.for_each_part([&](int64_t part, Range images) {
    const Scratch<float> ring(is_staged ? held * w.in * step : 0);
    for (int64_t image = images.begin; image < images.end; ++image) {
      const Image given = image_in(x, image, h.in, w.in), out = image_in(z, image, h.out, w.out);
      const Image a = is_staged ? Image{ring.data(), w.in, step, held} : given;
      for (int64_t top = 0, staged = 0; top < h.out; top += band) {
        const Range rows{top, std::min(top + band, h.out)};
        for (const int64_t end = band == h.out ? h.in : rows_read(h, rows).end;
             is_staged && staged < end; ++staged)
          normalise(l.prologue, {given.row(staged), given.pixel_step}, {a.row(staged), step},
                    {w.in, l.inputs});
        convolution->run({h, w, a, out, {}, {}, rows, {0, convolution->parts()}});
        if (suits_tiles && !l.sums_directly)  // then the band is the whole image
          restore_zero_windows(h, w, a, l.inputs, bias, out, l.outputs);
        if (sums)
          add_moments({out.row(top), out.pixel_step}, {rows.size() * w.out, l.outputs},
                      sums->of_part(part));
      }
    }
  });
}

}  // namespace

void layer_forward(const TrainedLayer& layer, Matrix x, const float* bias, Matrix z,
                   float* moments) {
  TrainedLayer l = layer;
  l.sums_directly = l.taps() > 1 && has_counting_filters(l);
  const Units units(l);
  ChannelSums sums(units.parts(), moments ? l.outputs : 0);
  (is_heavy(l)       ? heavy_forward
   : is_pointwise(l) ? multiply_pixels
                     : convolve_images)(l, x, bias, z, units, moments ? &sums : nullptr);
  sums.write_moments(l.pixels(), moments);
}

}  // namespace paddle_ext::cpu
