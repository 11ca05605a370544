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

inline constexpr Op kOps[] = {
    {"input", ">a", "shape:i*", input_shape, input},
    {"constant", ">a", "offset:n shape:n*", constant_shape, constant},
    {"output", "a>", "", same_shape, output},
};

}  // namespace paddle_ext::network::boundary
