// The library's settings, which paddle_ext/_native/library.py reaches through ctypes.
#include "cpu/depthwise/depthwise.h"
#include "cpu/simd/isa.h"
#include "cpu/threads.h"
#include "ops/paddle/declare.h"

namespace {

// Keeps text alive until this thread's next call.
const char* keep(std::string text) {
  thread_local std::string kept;
  kept = std::move(text);
  return kept.c_str();
}

}  // namespace

extern "C" {

void paddle_ext_set_threads(int threads) { paddle_ext::cpu::thread_limit = threads; }

bool paddle_ext_threads_were_lost() { return paddle_ext::cpu::threads_were_lost(); }

void paddle_ext_force_composed(bool force) { paddle_ext::ops::force_composed = force; }

void paddle_ext_force_depthwise_kernel(paddle_ext::cpu::DepthwiseKernel kernel) {
  paddle_ext::cpu::forced_depthwise_kernel = kernel;
}

// Returns the reason for a refusal, or an empty string.
const char* paddle_ext_cap_isa(const char* name) {
  try {
    paddle_ext::cpu::cap_isa(name);
    return "";
  } catch (const paddle_ext::BadArgument& error) {
    return keep(error.what());
  }
}

const char* paddle_ext_isa() { return paddle_ext::cpu::active_set().name; }

int paddle_ext_second_derivatives_run() { return paddle_ext::ops::second_derivatives_run; }

const char* paddle_ext_take_shape_error() {
  return keep(std::exchange(paddle_ext::ops::shape_error, {}));
}
}
