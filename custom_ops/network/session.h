// One loaded model: its packed weights, plans, scratch and thread count. All die with it.
// Any number of threads may use one at once. It keeps the instruction set of the context in which
// it was made, and takes the rest of each call's.
#pragma once

#include <atomic>
#include <list>

#include "cpu/context.h"
#include "network/interpreter.h"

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

  // The inputs are dense, and of the graph's types. A graph of one stage allocates memory only for
  // a new plan, or if it needs more than the runs before. Throws BadArgument, TooLarge or
  // cpu::Interrupted.
  void run(const std::vector<Dims>& shapes, const void* const* inputs, Allocate);

  // Frees the memory that earlier runs worked in.
  void release_scratch();

 private:
  class Lease;

  const float* constants_;
  const cpu::InstructionSet* instruction_set_;
  std::shared_ptr<const Model> model_;
  std::atomic<int> threads_{0};
  std::vector<Plans> plans_;  // for each stage
  std::list<Interpreter> idle_;
};

}  // namespace paddle_ext::network
