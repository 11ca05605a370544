// How a graph runs on inputs of given shapes: its buffers, and the steps that fill them.
#pragma once

#include <atomic>

#include "network/arena.h"
#include "network/graph.h"
#include "network/loops.h"

namespace paddle_ext::network {

// What the op "watch" calls, with a dense matrix.
using Watcher = void (*)(int64_t key, const float* data, int64_t rows, int64_t columns);
inline std::atomic<Watcher> watcher{nullptr};

struct Plan {
  struct Entry {
    Step run;
    std::string label;  // the ops that it does, each with its output's shape
    std::string names;  // of the values that it makes, in the user's model
    double multiply_adds, bytes;
  };
  struct Output {
    Type type;
    Dims dims;
  };

  std::vector<Dims> inputs;
  std::vector<Output> outputs;
  std::vector<Buffer> buffers;
  int64_t arena_bytes = 0;
  std::vector<Entry> steps;
};

// Of a graph with shapes. The plan refers to its packed weights. Throws BadArgument or TooLarge.
Plan make_plan(const Graph&);

}  // namespace paddle_ext::network
