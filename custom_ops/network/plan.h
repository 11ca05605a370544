// How a graph runs on inputs of given shapes: its buffers, and the steps that fill them.
#pragma once

#include "network/arena.h"
#include "network/graph.h"
#include "network/loops.h"

namespace paddle_ext::network {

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
  Dims sizes;  // the values of the graph's reported_sizes
  std::vector<Buffer> buffers;
  int64_t arena_bytes = 0;
  std::vector<Entry> steps;

  // For a graph that trains: the index of the backward pass's first step and of its first output,
  // and the size of the buffers that the forward pass saves for it.
  int64_t turn = INT64_MAX, first_gradient = 0, saved_bytes = 0;

  struct Memory {
    const void* const* inputs;
    void* const* outputs;
    const float* weights;
    char *arena, *saved;
  };
  void locate(const Memory&, Buffers&) const;
  // Throws BadArgument or cpu::Interrupted.
  void run(Range some_steps, const Buffers&) const;
};

// Of a graph with shapes. The plan refers to its packed weights. Throws BadArgument or TooLarge.
Plan make_plan(const Graph&);

}  // namespace paddle_ext::network
