// What Python reads and sets through ctypes, beside the engine's C interface.
#include "core/fork_safe_mutex.h"
#include "ops/paddle/declare.h"

namespace paddle_ext::ops {
namespace {

template <class Value>
void set_default(Value cpu::Diagnostics::* member, Value value) {
  cpu::change_default_context([&](cpu::Context& context) { context.diagnostics.*member = value; });
}

// Steps are gathered here, since a callback into Python would wait for ever on Paddle's threads.
std::string step_log;

void log_step(const char* line) {
  const std::lock_guard lock(fork_safe_mutex<cpu::Diagnostics>());
  step_log += line;
}

// Empties `text`. The result lasts until this thread's next call.
const char* take(std::string& text) {
  thread_local std::string taken;
  return (taken = std::exchange(text, {})).c_str();
}

}  // namespace

extern "C" {

void paddle_ext_force_composed(bool force) { force_composed = force; }

void paddle_ext_force_depthwise_kernel(cpu::DepthwiseKernel kernel) {
  set_default(&cpu::Diagnostics::forced_depthwise_kernel, kernel);
}

void paddle_ext_insist_on_int8(bool insists) {
  set_default(&cpu::Diagnostics::insists_on_int8, insists);
}

void paddle_ext_watch_networks(decltype(cpu::Diagnostics::watch) watch) {
  set_default(&cpu::Diagnostics::watch, watch);
}

void paddle_ext_log_steps(bool logs) {
  set_default(&cpu::Diagnostics::log_step, logs ? log_step : nullptr);
}

void paddle_ext_time_chunks(bool times) { set_default(&cpu::Diagnostics::times_chunks, times); }

const char* paddle_ext_take_step_log() {
  const std::lock_guard lock(fork_safe_mutex<cpu::Diagnostics>());
  return take(step_log);
}

int paddle_ext_second_derivatives_run() { return second_derivatives_run; }

const char* paddle_ext_take_shape_error() { return take(shape_error); }
}

}  // namespace paddle_ext::ops
