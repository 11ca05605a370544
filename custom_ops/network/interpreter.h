// Runs a program's instructions. It keeps its memory from run to run, and makes one at a time.
#pragma once

#include "network/model.h"
#include "network/plans.h"
#include "network/tensor.h"

namespace paddle_ext::network {

// Gives the room for each output of a run, in their order.
using Allocate = Callback<void*(Type, const Dims&)>;

class Interpreter {
 public:
  // `plans` has an entry for each stage, and may be shared.
  Interpreter(const Model&, const float* constants, std::vector<Plans>& plans);

  void run(const std::vector<Dims>& shapes, const void* const* inputs, Allocate);
  // Whether it holds far more memory than its last run needed.
  bool is_oversized() const;

 private:
  // Returns the inputs of the op that ends the block, if it has one.
  Tensors run(const Block&);
  Tensors run_node(const Instruction&, Tensors inputs);
  Tensors run_loop(const Instruction&, Tensors state);
  void run_stage(int index);
  void store(const Values&, Tensors);
  void free(const Values&);

  const Model& model_;
  const float* constants_;
  std::vector<Plans>& plans_;
  const Allocate* allocate_ = nullptr;

  Tensors slots_;
  Graph measured_;  // lends the shapes of some slots to the rule of a size
  cpu::Bytes arena_;
  int64_t arena_needed_ = 0;
  std::vector<cpu::ScratchStack> stacks_;  // one for each thread

  // Kept so that a run of one stage allocates nothing.
  std::vector<std::vector<Dims>> shapes_;  // for each stage
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
  Buffers buffers_;
};

}  // namespace paddle_ext::network
