// The settings under which kernels run. They belong to a call, not to the process: a caller enters
// a Scope, and its context then holds on that thread and on every worker that helps it.
#pragma once

#include "core/callback.h"
#include "cpu/scratch.h"
#include "cpu/simd/isa.h"

namespace paddle_ext::cpu {

constexpr int kMostThreads = 1024;

// Asked from the calling thread, every few milliseconds, whether to abandon the work.
struct Cancellation {
  bool (*is_requested)(void* data) = nullptr;
  void* data = nullptr;
};

struct Context {
  int threads = 1;
  const InstructionSet* instruction_set;
  Cancellation cancellation{};
};

// What a new context starts from: at first one thread, and the best instruction set that
// PADDLE_EXT_CPU_ISA allows. Both throw BadArgument if that variable names no set.
Context default_context();
void change_default_context(Callback<void(Context&)> change);

// While it lives, this thread's kernels run under the given context. Scopes nest.
class Scope {
 public:
  // `stacks` has one for each thread of the context. Without it, each thread borrows from its own.
  explicit Scope(const Context&, ScratchStack* stacks = nullptr);
  Scope(const Scope&) = delete;
  ~Scope();

 private:
  friend Context context();
  friend ScratchStack* lent_stacks();

  Context context_;
  ScratchStack* stacks_;
  const Scope* outer_;
};

// Of this thread's innermost scope. Outside any, they are the default context and null.
Context context();
ScratchStack* lent_stacks();

inline const InstructionSet& active_set() { return *context().instruction_set; }
inline Isa active_isa() { return active_set().isa; }
inline int thread_count() { return context().threads; }

}  // namespace paddle_ext::cpu
