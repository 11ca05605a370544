// Keeps Paddle's OpenMP threads from fighting the engine's workers for the cores.
#pragma once

#include <cstdlib>
#include <utility>

// Absent where Paddle uses GNU's OpenMP, whose threads soon sleep anyway.
extern "C" [[gnu::weak]] void kmp_set_blocktime(int milliseconds);

namespace paddle_ext::ops {

// After each of Paddle's ops, Intel's OpenMP spins for 200 ms, and so would take a third of each
// worker's time. This has the calling thread's team spin for as long as our workers do.
inline void make_room_for(int threads) {
  thread_local bool is_done = false;
  if (threads == 1 || std::exchange(is_done, true)) return;
  if (kmp_set_blocktime && !std::getenv("KMP_BLOCKTIME")) kmp_set_blocktime(1);
}

}  // namespace paddle_ext::ops
