// What enters and leaves a graph.
#pragma once

#include "network/ops/rules.h"

namespace paddle_ext::network::boundary {

inline Shapes input_shape(const Site& at) {
  const Dims &given = at.result(), declared = at.node.integers("shape");
  require(std::equal(given.begin(), given.end(), declared.begin(), declared.end(), could_match),
          "it must have shape ", declared, ", where -1 is any size, got ", given);
  return given;
}

inline Views input(const Site&, Layout& layout) { return layout.given_input(); }

inline Shapes constant_shape(const Site& at) { return at.node.integers("shape"); }

inline Views constant(const Site& at, Layout& layout) {
  return layout.constant(at.node.integer("offset"));
}

inline Views output(const Site&, Layout& layout) {
  layout.give_output(layout.input(0));
  return Views(std::vector<View>{});
}

inline Shapes watch_shape(const Site& at) {
  axis_of(at.input(0), at.node.integer("axis"));
  return at.input(0);
}

// It hands on its input, and shows it to the context's `watch` as rows along "axis".
inline Views watch(const Site& at, Layout& layout) {
  const View x = layout.input(0);
  Order order = plain_order(x.dims.size());
  std::rotate(order.begin() + at.node.integer("axis"), order.begin() + at.node.integer("axis") + 1,
              order.end());
  const View rows = *layout.as_plain(x.transposed(order)).as_rows();
  const Step step = [rows, key = at.node.integer("key")](const Buffers& buffers) {
    if (const auto show = cpu::context().diagnostics.watch)
      show(key, rows.data(buffers), rows.dims[0], rows.dims[1]);
  };
  layout.add_step(step, {rows});
  return x;
}

inline constexpr Op kOps[] = {
    {"input", ">a", "shape:i*", input_shape, input},
    {"constant", ">a", "offset:n shape:n*", constant_shape, constant},
    {"output", "a>", "", same_shape, output},
    {"watch", "t>t", "key:n axis:n", watch_shape, watch, nullptr, Op::kHasEffects},
};

}  // namespace paddle_ext::network::boundary
