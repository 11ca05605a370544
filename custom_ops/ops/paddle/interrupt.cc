// Notices Ctrl-C while a kernel or a graph runs. Python handles signals on its main thread only,
// between two steps of its own, so a long kernel or a loop of callbacks would never stop.
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>

#include "cpu/context.h"

// As in Python.h. Including it would need Python's headers installed.
using PyObject = struct _object;

extern "C" {
int Py_IsInitialized();
int Py_AddPendingCall(int (*)(void*), void*);
struct _ts* PyGILState_GetThisThreadState();
int PyGILState_Ensure();
void PyGILState_Release(int);
PyObject* PyObject_CallFunction(PyObject*, const char* format, ...);
void Py_DecRef(PyObject*);
}

namespace paddle_ext::ops {
namespace {

// Ample for a main thread that is not waiting for us to wake up and take the signal.
constexpr std::chrono::milliseconds kMainThreadsTurn{100};

PyObject *get_handler, *default_handler;

std::mutex mutex;
bool watching = false;
struct sigaction python_action;
std::atomic<bool> pressed{false};

void on_signal(int number) {
  python_action.sa_handler(number);
  pressed = true;
}

int stop_watching(void*) {
  const std::lock_guard lock(mutex);
  struct sigaction current;
  sigaction(SIGINT, nullptr, &current);
  if (current.sa_handler == on_signal) sigaction(SIGINT, &python_action, nullptr);
  watching = pressed = false;
  return 0;
}

// Watches until the main thread is back in Python, and can see to the signal itself.
void watch() {
  const std::lock_guard lock(mutex);
  if (watching) return;
  struct sigaction action;
  sigaction(SIGINT, nullptr, &action);
  if (action.sa_flags & SA_SIGINFO || action.sa_handler == SIG_DFL ||
      action.sa_handler == SIG_IGN || action.sa_handler == on_signal ||
      Py_AddPendingCall(stop_watching, nullptr) != 0) {
    return;
  }
  python_action = action;
  action.sa_handler = on_signal;
  pressed = false;
  watching = sigaction(SIGINT, &action, nullptr) == 0;
}

// A program's own handler may let it carry on, and it then needs the result.
bool python_will_raise() {
  const int state = PyGILState_Ensure();
  PyObject* const handler = PyObject_CallFunction(get_handler, "i", SIGINT);
  const bool is_default = handler == default_handler;
  Py_DecRef(handler);
  PyGILState_Release(state);
  return is_default;
}

// Ctrl-C is meant for the main thread, and for executor threads while it waits for them.
bool is_interrupted(void*) {
  const bool on_main_thread = syscall(SYS_gettid) == getpid();
  if (!Py_IsInitialized() || (!on_main_thread && PyGILState_GetThisThreadState())) return false;
  watch();
  if (!pressed) return false;
  if (!python_will_raise()) {
    pressed = false;
  } else if (!on_main_thread) {
    std::this_thread::sleep_for(kMainThreadsTurn);
  }
  return pressed;
}

}  // namespace

// `getsignal` must run no Python code, or the KeyboardInterrupt would be raised, and lost, in it.
extern "C" void paddle_ext_notice_ctrl_c(PyObject* getsignal, PyObject* default_int_handler) {
  get_handler = getsignal;
  default_handler = default_int_handler;
  cpu::change_default_context(
      [](cpu::Context& context) { context.cancellation = {is_interrupted}; });
}

}  // namespace paddle_ext::ops
