// Threads, interruption and per-thread scratch memory.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <stdexcept>

namespace paddle_ext::cpu {

// Our own count, because Paddle's does not reach its executor threads. As an inline variable it is
// shared with any second copy of this library in the process.
inline std::atomic<int> thread_limit{1};

// Calls body(begin, end) on ranges that cover [0, units). `operations` is a rough total of scalar
// operations; small jobs stay on the calling thread. No result may depend on the split.
void parallel_for(int64_t units, double operations,
                  const std::function<void(int64_t, int64_t)>& body);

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

enum class Slot { kSource, kTarget, kFilters, kTotals, kRings, kArena, kCount };

// Cache-line-aligned memory of this thread, valid until its slot is asked for again. It is kept
// between calls because fresh pages cost more than a small convolution.
void* scratch_bytes(Slot slot, int64_t bytes);

}  // namespace paddle_ext::cpu
