// Notices Ctrl-C while a graph runs. Python handles signals on its main thread only, which is then
// asleep inside the executor, so a loop of callbacks on other threads would never stop.
#pragma once

#include <signal.h>

#include <atomic>
#include <mutex>

namespace paddle_ext::ops::interrupt {

// Py_AddPendingCall: runs a function when the main thread next executes Python.
using Scheduler = int (*)(int (*)(void*), void*);

inline std::mutex mutex;
inline bool watching = false;
inline struct sigaction python_handler;
inline std::atomic<bool> pressed{false};

inline void on_signal(int number) {
  pressed = true;
  python_handler.sa_handler(number);
}

inline int stop_watching(void*) {
  const std::lock_guard lock(mutex);
  struct sigaction current;
  sigaction(SIGINT, nullptr, &current);
  if (current.sa_handler == on_signal) sigaction(SIGINT, &python_handler, nullptr);
  watching = pressed = false;
  return 0;
}

// Watches until the main thread is back in Python, and can see to the signal itself.
inline void watch(Scheduler when_main_thread_resumes) {
  const std::lock_guard lock(mutex);
  if (watching) return;
  struct sigaction action;
  sigaction(SIGINT, nullptr, &action);
  if (action.sa_flags & SA_SIGINFO || action.sa_handler == SIG_DFL ||
      action.sa_handler == SIG_IGN || action.sa_handler == on_signal ||
      when_main_thread_resumes(stop_watching, nullptr) != 0) {
    return;
  }
  python_handler = action;
  action.sa_handler = on_signal;
  watching = sigaction(SIGINT, &action, nullptr) == 0;
}

}  // namespace paddle_ext::ops::interrupt
