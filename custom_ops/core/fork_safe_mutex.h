// A mutex that a forked child finds unlocked, whatever the parent's other threads were doing.
#pragma once

#include <pthread.h>

#include <mutex>

namespace paddle_ext {

// One for each `Owner`. A fork takes them all, so no thread may hold two at once.
template <class Owner>
std::mutex& fork_safe_mutex() {
  static std::mutex mutex;
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  return mutex;
}

}  // namespace paddle_ext
