// Threads and interruption.
#pragma once

#include <atomic>
#include <cstdint>
#include <stdexcept>

#include "core/callback.h"
#include "core/range.h"
#include "cpu/scratch.h"

namespace paddle_ext::cpu {

// Our own count, because Paddle's does not reach its executor threads. As an inline variable it is
// shared with any second copy of this library in the process.
inline std::atomic<int> thread_limit{1};

// Whether this process was forked from one whose threads had started. It then runs on one.
bool threads_were_lost();

// While it lives, this thread's jobs run on one thread for each stack, and borrow from those.
class Team {
 public:
  explicit Team(std::vector<ScratchStack>& stacks);
  Team(const Team&) = delete;
  ~Team();
};

// How many threads a job of the calling thread may use.
int thread_count();

// Calls body(begin, end) on ranges that cover [0, units). `operations` is a rough total of scalar
// operations; small jobs stay on the calling thread. No result may depend on the split.
void parallel_for(int64_t units, double operations, Callback<void(int64_t, int64_t)> body);

// The same, with denormal numbers taken for zero on every thread.
void in_parallel(int64_t units, double operations, Callback<void(Range)> body);

struct Interrupted : std::runtime_error {
  Interrupted() : runtime_error("interrupted") {}
};

// Set by the host: whether the user wants the calling thread's work abandoned. It may miss a
// request made before it was first asked.
inline std::atomic<bool (*)()> interrupt_source{nullptr};

// Throws Interrupted if so. It costs a few system calls.
void stop_if_interrupted();

// The same for a kernel's outer loop, inside parallel_for or not, given the rough number of scalar
// operations that come next. Most calls only add to a counter.
void poll_interrupt(double operations);

}  // namespace paddle_ext::cpu
