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

enum class DepthwiseKernel;

// For calibration, profiles and tests. A member that is zero is off.
struct Diagnostics {
  // Without VNNI, int8 is no faster than int16, which then runs in its place. With this, a slow
  // kernel gives int8's own results on any processor, so that their error can be measured.
  bool insists_on_int8;
  // It takes every shape that it can, however slowly.
  DepthwiseKernel forced_depthwise_kernel;
  // What a graph's op "watch" calls, with a dense matrix.
  void (*watch)(int64_t key, const float* data, int64_t rows, int64_t columns);
  // Gets each step of a graph: its label, names, multiply-adds, bytes and seconds, between tabs.
  void (*log_step)(const char* line);
  // To simulate more cores, the caller runs every chunk of a parallel loop itself. `log_step` gets
  // each as a step "chunk", whose names are its index and the loop's threads.
  bool times_chunks;
};

struct Context {
  int threads = 1;
  const InstructionSet* instruction_set;
  Cancellation cancellation{};
  Diagnostics diagnostics{};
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
