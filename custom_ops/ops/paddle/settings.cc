// The library's settings, which paddle_ext/_library.py reaches through ctypes.
#include "cpu/isa.h"
#include "cpu/threads.h"
#include "ops/tensors.h"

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

void paddle_ext_force_composed(bool force) { paddle_ext::ops::force_composed = force; }

// Returns the reason for a refusal, or an empty string.
const char* paddle_ext_cap_isa(const char* name) {
  try {
    paddle_ext::cpu::cap_isa(name);
    return "";
  } catch (const paddle_ext::BadArgument& error) {
    return keep(error.what());
  }
}

const char* paddle_ext_isa() { return paddle_ext::cpu::active_isa().name; }

const char* paddle_ext_take_shape_error() {
  return keep(std::exchange(paddle_ext::ops::shape_error, {}));
}
}
