// How a kernel shares its loops between the threads of its context, and notices a cancellation.
#pragma once

#include <atomic>
#include <cstdint>
#include <stdexcept>

#include "core/callback.h"
#include "core/range.h"
#include "cpu/context.h"

namespace paddle_ext::cpu {

// Calls body(begin, end) on chunks that cover the work items [0, items). `operations` is a rough
// total of scalar operations; small jobs stay on the calling thread. No result may depend on where
// the chunks are cut.
void parallel_for(int64_t items, double operations, Callback<void(int64_t, int64_t)> body);

// The same, with denormal numbers taken for zero on every thread.
void in_parallel(int64_t items, double operations, Callback<void(Range)> body);

struct Interrupted : std::runtime_error {
  Interrupted() : runtime_error("interrupted") {}
};

// Throws Interrupted if the context's cancellation says so, which may cost a few system calls. The
// host may miss a Ctrl-C made before it was first asked, so slow work asks before it starts.
void stop_if_interrupted();

// The same for a kernel's outer loop, inside parallel_for or not, given the rough number of scalar
// operations that come next. Most calls only add to a counter.
void poll_interrupt(double operations);

}  // namespace paddle_ext::cpu
