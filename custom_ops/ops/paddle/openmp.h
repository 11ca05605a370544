// Keeps Paddle's OpenMP from fighting the engine's workers for the cores.
#pragma once

#include <unistd.h>

#include <cstdlib>
#include <utility>
#include <vector>

#include "cpu/thread_pool.h"

// Weak, since some builds of Paddle have no OpenMP, and only Intel's has the last.
extern "C" {
[[gnu::weak]] int omp_get_proc_bind();
[[gnu::weak]] int omp_get_num_places();
[[gnu::weak]] int omp_get_place_num_procs(int place);
[[gnu::weak]] void omp_get_place_proc_ids(int place, int* cores);
[[gnu::weak]] void kmp_set_blocktime(int milliseconds);
}

namespace paddle_ext::ops {

// With KMP_AFFINITY set, OpenMP binds the main thread to one core. Our workers
// would all share that one, so they get OpenMP's places instead.
inline void spread_workers_like_openmp() {
  if (!omp_get_num_places || omp_get_num_places() == 0 || omp_get_proc_bind() == 0) return;
  cpu_set_t cores{};
  for (int place = 0; place < omp_get_num_places(); ++place) {
    std::vector<int> ids(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, ids.data());
    for (int id : ids) CPU_SET(id, &cores);
  }
  cpu::start_workers_on(cores);
}

// Call it before kernels run on that many threads.
inline void make_room_for(int threads) {
  thread_local pid_t done_in = 0;  // OpenMP starts afresh in a forked child
  if (threads == 1 || std::exchange(done_in, getpid()) == getpid()) return;
  spread_workers_like_openmp();
  // After each of Paddle's ops, Intel's OpenMP spins for 200 ms, and so would take a third of each
  // worker's time. This has the calling thread's team spin for as long as our workers do.
  if (kmp_set_blocktime && !std::getenv("KMP_BLOCKTIME")) kmp_set_blocktime(1);
}

}  // namespace paddle_ext::ops
