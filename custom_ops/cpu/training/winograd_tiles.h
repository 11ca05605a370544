// The Winograd tiles of several images, and the weights' gradient that is summed over them:
//
//   a  --inputs_to_points---> 36 x [tiles, inputs]  --+
//                                                     +--> 36 x [inputs, outputs] --> 9 taps
//   dz --outputs_to_points--> 36 x [tiles, outputs] --+    add_point_products      points_to_taps
#pragma once

#include "cpu/dense/winograd.h"
#include "cpu/training/partial_gradients.h"

namespace paddle_ext::cpu {

using Winograd = WinogradConvolution;

// Of a convolution from x to y. Tiles are numbered through the images, row by row.
struct Tiles {
  int64_t images;
  ConvAxis height, width;
  Matrix x, y;

  int64_t count() const { return images * tiles_along(height) * tiles_along(width); }

  // The first tile has row `row` of `points`. A null bias is 0. Returns whether all are finite.
  bool transform(Winograd::Transform* function, Range tiles, const float* bias, int64_t channels,
                 const Points& points, int64_t row) const {
    const std::vector<float> zeros(channels);
    const int64_t across = tiles_along(width), each = tiles_along(height) * across;
    const Function none;
    bool are_finite = true;
    for (int64_t i = tiles.begin; i < tiles.end; ++i) {
      const Image from = image_in(x, i / each, height.in, width.in);
      const Image to = image_in(y, i / each, height.out, width.out);
      are_finite &=
          function({height, width, from, to, {}, none, {0, height.out}, {}},
                   i % each / across * Winograd::kOutputs, i % across * Winograd::kOutputs,
                   bias ? bias : zeros.data(), channels, points.across(row++));
    }
    return are_finite;
  }
};

// At each point, sums += a' * dz over so many tiles, which in `a` start at row `first`.
inline void add_point_products(const Points& a, int64_t first, const Points& dz, int64_t tiles,
                               const Points& sums, Extent extent) {
  const Scratch<const float*> rows(tiles);
  for (int64_t i = 0; i < tiles; ++i) rows[i] = a.across(first + i).data;
  for (int point = 0; point < Winograd::kPoints; ++point)
    add_outer_products(rows.data(), point * a.across(0).row_step, dz.at(point), tiles,
                       sums.at(point), extent);
}

}  // namespace paddle_ext::cpu
