// Pools and resizes. A table for each axis says which inputs each output reads, by Paddle's rules.
#pragma once

#include "core/memory.h"
#include "cpu/sampling/sampling.h"
#include "cpu/scratch.h"
#include "network/images.h"
#include "network/ops/arithmetic.h"

namespace paddle_ext::network::sampling {

// `table(at, axis)` has an entry for each output along it. `kernel(x, channels, the row's entry,
// the columns' table, out)` makes one row of an image.
template <class Table, class Kernel>
View by_tables(const Site& at, Layout& layout, const Table& table, double cost, Kernel kernel) {
  require_room(at.result(), sizeof(float), host_memory_bytes(), "use a smaller batch");
  const View x = layout.as_images(at.node.inputs[0]);
  const View addend = at.node.has_addend ? layout.as_images(at.node.inputs.back()) : View{};
  const bool adds_in_place =
      addend.exists() && layout.is_expiring(addend) && !addend.repeats_elements();
  const View out = adds_in_place ? addend : layout.result(kChannelsLast);
  const Step step = [from = Images(x), to = Images(out), added = Images(addend), batch = x.dims[0],
                     down = table(at, 0), across = table(at, 1), operations = cost * out.count(),
                     adds = addend.exists(), kernel](const Buffers& buffers) {
    in_parallel(batch * to.height, operations, [&](Range items) {
      const cpu::Scratch<float> stage(adds ? to.width * to.channels : 0);
      for (int64_t item = items.begin; item < items.end; ++item) {
        const int64_t image = item / to.height, y = item % to.height;
        const cpu::Matrix row{to.at(buffers, image).row(y), to.pixel_step};
        const cpu::Matrix made = adds ? cpu::Matrix{stage.data(), to.channels} : row;
        kernel(from.at(buffers, image), to.channels, down[y], across, made);
        if (adds)
          cpu::combine(Operator::kAdd, made, {added.at(buffers, image).row(y), added.pixel_step},
                       row, {to.width, to.channels});
      }
    });
  };
  layout.add_step(step, {out, x, addend});
  return out;
}

using Windows = std::vector<cpu::Window>;

inline ConvAxis pool_axis(const Site& at, size_t axis) {
  const int64_t in = images_in(at)[2 + axis], taps = at.node.integer("window", axis);
  const bool is_same = at.node.integer("same");
  ConvAxis a =
      make_axis(axis, is_same ? in : kUnknown, taps, window_options(at.node, {1, 1}, is_same));
  a.in = in;
  // Paddle truncates, which lets a window be larger than the image.
  const int64_t slack = at.node.integer("ceil") ? a.stride - 1 : 0;
  a.out = (in + a.pad_before + a.pad_after - taps + slack) / a.stride + 1;
  require(a.out > 0, "an input of size ", in, " is too small for a window of ", taps);
  return a;
}

inline Shapes pool_shape(const Site& at) {
  const Dims& x = images_in(at);
  return Dims{x[0], x[1], pool_axis(at, 0).out, pool_axis(at, 1).out};
}

inline Windows sliding_windows(const Site& at, size_t axis) {
  const ConvAxis a = pool_axis(at, axis);
  const bool counts_padding = !at.node.integer("exclusive");
  Windows windows(a.out);
  for (int64_t i = 0; i < a.out; ++i) {
    const int64_t begin = i * a.stride - a.pad_before,
                  end = std::min(begin + a.taps, a.in + a.pad_before);
    const Range inputs{std::max<int64_t>(begin, 0), std::min(end, a.in)};
    windows[i] = {inputs, counts_padding ? end - begin : inputs.size()};
  }
  return windows;
}

inline Shapes adaptive_shape(const Site& at) {
  const Dims& x = images_in(at);
  return Dims{x[0], x[1]} + at.node.integers("size");
}

inline Windows adaptive_windows(const Site& at, size_t axis) {
  const int64_t in = at.input(0)[2 + axis], out = at.result()[2 + axis];
  Windows windows(out);
  for (int64_t i = 0; i < out; ++i) {
    const Range inputs{i * in / out, ceil_div((i + 1) * in, out)};
    windows[i] = {inputs, inputs.size()};
  }
  return windows;
}

inline View pool(const Site& at, Layout& layout, bool takes_max,
                 Windows (*table)(const Site&, size_t)) {
  const double cost = kMove + double(count_elements(at.input(0))) / count_elements(at.result());
  return by_tables(
      at, layout, table, 2 * cost,
      [=](cpu::Image x, int64_t channels, cpu::Window down, const Windows& across,
          cpu::Matrix out) { cpu::pool_row(takes_max, x, channels, down, across, out); });
}

template <bool kTakesMax, Windows (*kTable)(const Site&, size_t)>
Views pool(const Site& at, Layout& layout) {
  return pool(at, layout, kTakesMax, kTable);
}

// Paddle 3.3 holds a scale as a double, and earlier ones as a float. The product is rounded
// in that same type, since it decides the output's size.
inline Shapes resize_shape(const Site& at) {
  Dims dims = images_in(at);
  for (size_t axis : {0, 1}) {
    const double scale = at.node.number("scales", axis), in = dims[2 + axis];
    const double out = scale <= 0              ? at.size(1 + axis)
                       : scale == float(scale) ? float(in) * float(scale)
                                               : in * scale;
    require(out >= 1 && out <= 1 << 24, "images of shape ", at.input(0), " cannot be resized to ",
            out);
    dims[2 + axis] = out;
  }
  return dims;
}

// In float32, where Paddle rounds: a nearest neighbour depends on it.
template <bool kBlends>
std::vector<cpu::Blend> blends(const Site& at, size_t axis) {
  const int64_t in = at.input(0)[2 + axis], out = at.result()[2 + axis];
  const double scale = at.node.number("scales", axis);
  const bool aligns_corners = at.node.integer("align_corners"),
             is_centred = at.node.integer("centred");
  const float ratio = out == 1         ? 0
                      : aligns_corners ? float(in - 1) / (out - 1)
                      : scale > 0      ? float(1 / scale)
                                       : float(in) / out;
  std::vector<cpu::Blend> table(out);
  for (int64_t i = 0; i < out; ++i) {
    const float place = is_centred ? std::max(ratio * (i + 0.5) - 0.5, 0.0) : ratio * i;
    const int64_t first =
        std::min<double>(aligns_corners && !kBlends ? place + 0.5 : place, in - 1);
    table[i] = {first, std::min(first + 1, in - 1), place - first};
  }
  return table;
}

template <bool kBlends>
Views resize(const Site& at, Layout& layout) {
  const bool keeps_size = at.result() == at.input(0);  // Paddle then copies, whatever the scale
  if (keeps_size && !at.node.has_addend) return layout.input(0);
  if (keeps_size)
    return arithmetic::combine(Operator::kAdd, {}, layout, layout.input(0), layout.input(3));
  return by_tables(at, layout, blends<kBlends>, kMove, kBlends ? cpu::blend_row : cpu::pick_row);
}

// A gradient takes its op's inputs, and then dy. Threads share out images, since windows overlap.
template <class Table, class Kernel>
View back_by_tables(const Site& at, Layout& layout, const Table& table, bool reads_x,
                    Kernel kernel) {
  const View dy = layout.as_images(at.node.inputs.back()),
             x = reads_x ? layout.as_images(at.node.inputs[0]) : View{};
  const View dx = layout.temporary(at.result(), kChannelsLast);
  const Node forward{at.node.op, at.node.inputs, {at.node.inputs.back()}, at.node.attributes, {}};
  const Step step = [from = Images(dy), given = Images(x), to = Images(dx), batch = dx.dims[0],
                     down = table({at.graph, forward}, 0), across = table({at.graph, forward}, 1),
                     count = dx.count(), kernel](const Buffers& buffers) {
    in_parallel(batch, 2 * kMove * count, [&](Range images) {
      for (int64_t image = images.begin; image < images.end; ++image) {
        std::fill_n(to.at(buffers, image).data, count / batch, 0.f);
        for (int64_t y = 0; y < from.height; ++y) {
          kernel(given.at(buffers, image), to.at(buffers, image), to.channels, down[y], across,
                 cpu::Matrix{from.at(buffers, image).row(y), from.pixel_step});
        }
      }
    });
  };
  layout.add_step(step, {dx, dy, x});
  return dx;
}

template <Op::ShapeRule kForward>
Shapes gradient_shape(const Site& at) {
  require(kForward(at)[0] == at.input(at.node.inputs.size() - 1),
          "its gradient has another shape than its result");
  return at.input(0);
}

template <bool kTakesMax, Windows (*kTable)(const Site&, size_t)>
Views unpool(const Site& at, Layout& layout) {
  return back_by_tables(at, layout, kTable, kTakesMax,
                        [](auto&&... rest) { cpu::unpool_row(kTakesMax, rest...); });
}

template <bool kBlends>
Views unresize(const Site& at, Layout& layout) {
  if (at.result() == at.input(3)) return layout.input(3);
  return back_by_tables(at, layout, blends<kBlends>, false,
                        [](cpu::Image, auto&&... rest) { cpu::unblend_row(kBlends, rest...); });
}

inline Shapes grid_shape(const Site& at) {
  const Dims &x = images_in(at), &grid = at.input(1);
  require(grid.size() == 4 && grid[0] == x[0] && grid[3] == 2, "the grid must have shape [", x[0],
          ", H, W, 2], got ", grid);
  return Dims{x[0], x[1], grid[1], grid[2]};
}

inline Views grid_sample(const Site& at, Layout& layout) {
  const View x = layout.as_images(at.node.inputs[0]), grid = layout.as_rows(layout.input(1));
  const View out = layout.result(kChannelsLast);
  const cpu::GridRules rules{
      bool(at.node.integer("nearest")), bool(at.node.integer("align_corners")),
      cpu::GridRules::Outside(at.node.integer("outside")), bool(at.node.integer("ties_away"))};
  const Step step = [=, from = Images(x), to = Images(out)](const Buffers& buffers) {
    const int64_t pixels = to.height * to.width;
    in_parallel(grid.dims[0], grid.dims[0] * (60 + kMove * to.channels), [&](Range items) {
      for_each_group(items, pixels, [&](int64_t image, Range own) {
        cpu::sample_points(
            rules, from.at(buffers, image),
            grid.matrix(buffers).from(image * pixels + own.begin, 0),
            cpu::Matrix{to.at(buffers, image).data, to.pixel_step}.from(own.begin, 0),
            {own.size(), to.channels});
      });
    });
  };
  layout.add_step(step, {out, x, grid});
  return out;
}

constexpr char kPool[] = "strides:pp window:pp pads:wwww same:b ceil:b exclusive:b";
constexpr char kResize[] = "scales:ff align_corners:b centred:b";

inline constexpr Op kOps[] = {
    {"average_pool", "t>t", kPool, pool_shape, pool<false, sliding_windows>},
    {"max_pool", "t>t", kPool, pool_shape, pool<true, sliding_windows>},
    {"adaptive_average_pool", "t>t", "size:pp", adaptive_shape, pool<false, adaptive_windows>},
    {"adaptive_max_pool", "t>t", "size:pp", adaptive_shape, pool<true, adaptive_windows>},
    Op{"resize_nearest", "tss>t", kResize, resize_shape, resize<false>}.with(&Op::takes_addend,
                                                                             always),
    Op{"resize_bilinear", "tss>t", kResize, resize_shape, resize<true>}.with(&Op::takes_addend,
                                                                             always),
    {"average_pool_grad", "tt>t", kPool, gradient_shape<pool_shape>,
     unpool<false, sliding_windows>},
    {"max_pool_grad", "tt>t", kPool, gradient_shape<pool_shape>, unpool<true, sliding_windows>},
    {"adaptive_average_pool_grad", "tt>t", "size:pp", gradient_shape<adaptive_shape>,
     unpool<false, adaptive_windows>},
    {"adaptive_max_pool_grad", "tt>t", "size:pp", gradient_shape<adaptive_shape>,
     unpool<true, adaptive_windows>},
    {"resize_nearest_grad", "tsst>t", kResize, gradient_shape<resize_shape>, unresize<false>},
    {"resize_bilinear_grad", "tsst>t", kResize, gradient_shape<resize_shape>, unresize<true>},
    {"grid_sample", "tt>t", "nearest:b align_corners:b outside:zeros|border|reflection ties_away?b",
     grid_shape, grid_sample},
};

}  // namespace paddle_ext::network::sampling
