// One loaded model: its packed weights, plans, scratch and thread count. All die with it.
// Any number of threads may use one at once. It keeps the instruction set of the context in which
// it was made, and takes the rest of each call's.
#pragma once

#include <atomic>
#include <list>

#include "cpu/context.h"
#include "network/model.h"
#include "network/plans.h"

namespace paddle_ext::network {

class Session {
 public:
  // `constants` is the model's weights, of which it reads those that are not packed. They must
  // stay where they are.
  Session(std::shared_ptr<const Model>, const float* constants);
  // Throws BadArgument or TooLarge.
  Session(const std::string& text, Weights weights)
      : Session(Model::load(text, weights), weights.data) {}
  ~Session();

  const Model& model() const { return *model_; }

  // In place of the context's count. 0, which it starts as, means that count.
  void set_threads(int count) { threads_ = count; }
  // The one under which it would run now.
  cpu::Context context() const;

  // Throws BadArgument or TooLarge.
  std::shared_ptr<const Plan> plan(const std::vector<Dims>& inputs);

  // The tensors are dense, and of the plan's shapes and types. Only a run that needs more memory
  // than those before it allocates any. Throws BadArgument or cpu::Interrupted.
  void run(const Plan&, const void* const* inputs, void* const* outputs);

  // Frees the memory that earlier runs worked in.
  void release_scratch();

 private:
  // What one run works in.
  struct Workspace {
    cpu::Bytes arena;
    std::vector<cpu::ScratchStack> stacks;  // one for each thread
    Buffers buffers;

    void fit(const Plan&, int threads);
  };
  class Lease;

  const float* constants_;
  const cpu::InstructionSet* instruction_set_;
  std::shared_ptr<const Model> model_;
  std::atomic<int> threads_{0};
  Plans plans_;
  std::list<Workspace> idle_;
};

}  // namespace paddle_ext::network
