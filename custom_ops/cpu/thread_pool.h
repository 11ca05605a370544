// The engine's worker threads, which every session and op of the process shares.
//
// A caller hires idle workers for one job, and posts a part to each:
//
//   caller   post 1, post 2 | part 0 | wait for 1 | take 2 back, part 2 | done
//   worker                    | part 1            | spin ... sleep
//   worker   (asleep, or without a core)
//
// So a job never waits for a worker that has not begun, and callers that find the pool busy do
// their own work rather than crowd the cores. Workers start when they are first needed, in a
// forked child too.
#pragma once

#include <sched.h>

#include "core/callback.h"

namespace paddle_ext::cpu {

// Calls task(0) to task(parts - 1), at once where workers are free, and returns when all are done.
// All see the caller's floating-point mode. The task must not throw.
void run_on_pool(int parts, Callback<void(int part)> task);

// For those that start from now on. Until this is called, they get the main thread's cores.
void start_workers_on(const cpu_set_t& cores);

}  // namespace paddle_ext::cpu
