// How a graph runs on inputs of given shapes: its layouts, fusions, buffers and steps.
#pragma once

#include "network/arena.h"
#include "network/steps.h"
#include "network/weights.h"

namespace paddle_ext::network {

struct Plan {
  struct Entry {
    Step run;
    std::string label;  // the ops that it does, and its output's shape
    double multiply_adds, bytes;
  };

  std::vector<Dims> inputs, outputs;
  std::vector<Buffer> buffers;
  int64_t arena_size = 0;
  std::vector<Entry> steps;
};

// The plan refers to `packed`. Throws BadArgument or TooLarge.
Plan make_plan(const Graph&, const std::vector<Packed>& packed, const std::vector<Dims>& inputs);

}  // namespace paddle_ext::network
