// A graph, arranged for running. A plan needs every shape in advance, so a graph with control flow
// or with sizes that depend on data is cut into stages, each with plans of its own:
//
//   stage 0      the backbone
//   while
//     once       stage 1                  what no iteration changes
//     repeated   stage 2, write_slice     the second is an eager op, which needs no plan
//   read_size    how many steps it took
//   stage 3      the outputs
//
// Most graphs are one stage. Instructions hand each other values as Tensors, in a slot for each.
#pragma once

#include "network/graph.h"

namespace paddle_ext::network {

using Values = std::vector<int>;

struct Stage {
  Graph graph;  // it numbers its values anew
  // The slots of its inputs, and of the tensors and the sizes that it hands on. The last stage
  // hands on none, since its outputs are the program's.
  Values inputs, outputs, sizes;
};

struct Instruction;

struct Block {
  std::vector<Instruction> instructions;  // inside an `if` or a `while`, the last gives its results
  Values unread{};                        // freed on entry
};

struct Instruction {
  const Node* node;  // null for a stage
  int stage = -1;
  Values reads{}, results{};  // the reads include what its blocks read of values outside them
  // For `if`, the two branches. For `while`, what runs once before the first iteration, and the
  // body.
  std::vector<Block> blocks{};
  // Values that it is the last to read. The first kind are freed as soon as its inputs are in hand,
  // so that it may write over one.
  Values freed_before{}, freed_after{};
};

// It points into the graph, which must outlive it.
struct Program {
  // Throws BadArgument.
  explicit Program(const Graph&);

  Block main;
  std::vector<Stage> stages;
  std::vector<const Node*> literals;  // the constants and numbers that eager ops read
};

// Gathers the planned nodes in the program's blocks into stages.
void cut_into_stages(const Graph&, Program&);

// Whether it is a constant or a number. Each stage that reads one gets a copy of its node.
bool is_literal(const Node&);

}  // namespace paddle_ext::network
