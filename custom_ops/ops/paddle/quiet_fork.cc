// A fork that waits for the other threads to fall asleep, so that none is inside a lock.
//
// Paddle's workers take locks that a child would find taken for ever, and OpenBLAS hangs the parent
// if it is multiplying. This must run inside fork: Python holds the GIL throughout that, so no
// other thread starts new work.
#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <unistd.h>

#include <chrono>
#include <cstring>
#include <thread>
#include <utility>

namespace {

constexpr std::chrono::seconds kLongestWait{3};

thread_local bool is_wanted = false;

// The caller is always running.
bool others_are_asleep() {
  glob_t tasks{};
  glob("/proc/self/task/*/stat", GLOB_NOSORT, nullptr, &tasks);
  int running = 0;
  for (size_t i = 0; i < tasks.gl_pathc; ++i) {
    char stat[128] = {};  // its number, its name in brackets, and its state
    const int file = open(tasks.gl_pathv[i], O_RDONLY);
    const char* const name_end = read(file, stat, 64) > 0 ? std::strrchr(stat, ')') : nullptr;
    running += name_end && (name_end[2] == 'R' || name_end[2] == 'D');
    close(file);
  }
  globfree(&tasks);
  return running <= 1;
}

void wait_for_others() {
  if (!std::exchange(is_wanted, false)) return;
  const auto deadline = std::chrono::steady_clock::now() + kLongestWait;
  // Twice, since one thread may have woken another that was already looked at.
  while (!(others_are_asleep() && others_are_asleep()) &&
         std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

}  // namespace

// For the calling thread's next fork only. Handlers run in reverse, so ours is before OpenBLAS's.
extern "C" void paddle_ext_quieten_next_fork() {
  [[maybe_unused]] static const int registered = pthread_atfork(wait_for_others, nullptr, nullptr);
  is_wanted = true;
}
