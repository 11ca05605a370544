// The gradient of grid_sample, for bilinear samples with zeros outside.
#pragma once

#include "network/ops/sampling.h"

namespace paddle_ext::network::trained {

// Inputs: x, the grid, dy. Results: the gradients of the first two.
inline Shapes grid_sample_grad_shapes(const Site& at) {
  require(sampling::grid_shape(at)[0] == at.input(2),
          "its gradient has another shape than its result");
  return Shapes(std::vector<Dims>{at.input(0), at.input(1)});
}

// Threads share out images, since samples overlap.
inline Views grid_sample_grad(const Site& at, Layout& layout) {
  const View dx = layout.temporary(at.result(0), kChannelsLast),
             dgrid = layout.temporary(at.result(1), plain_order(4));
  layout.add_fill(0, dx);
  if (count_elements(at.input(2)) == 0) {
    layout.add_fill(0, dgrid);
    return Views(std::vector<View>{dx, dgrid});
  }
  const View x = layout.as_images(at.node.inputs[0]), grid = layout.as_rows(layout.input(1)),
             dy = layout.as_images(at.node.inputs[2]);
  const Step step = [=, from = Images(x), to = Images(dx), owed = Images(dy),
                     dpoints = *dgrid.as_rows(),
                     aligns = at.node.integer("align_corners")](const Buffers& buffers) {
    const int64_t pixels = owed.height * owed.width;
    in_parallel(x.dims[0], grid.dims[0] * (100 + 4 * kMove * to.channels), [&](Range images) {
      for (int64_t i = images.begin; i < images.end; ++i) {
        cpu::unsample_points(aligns, from.at(buffers, i), to.at(buffers, i),
                             grid.matrix(buffers).from(i * pixels, 0),
                             dpoints.matrix(buffers).from(i * pixels, 0),
                             {owed.at(buffers, i).data, owed.pixel_step}, {pixels, to.channels});
      }
    });
  };
  layout.add_step(step, {dx, dgrid, x, grid, dy});
  return Views(std::vector<View>{dx, dgrid});
}

}  // namespace paddle_ext::network::trained
