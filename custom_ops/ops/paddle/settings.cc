// What paddle_ext/_native reads and sets through ctypes, beside the engine's C interface.
#include "cpu/depthwise/depthwise.h"
#include "ops/paddle/declare.h"

extern "C" {

void paddle_ext_force_composed(bool force) { paddle_ext::ops::force_composed = force; }

void paddle_ext_force_depthwise_kernel(paddle_ext::cpu::DepthwiseKernel kernel) {
  paddle_ext::cpu::forced_depthwise_kernel = kernel;
}

int paddle_ext_second_derivatives_run() { return paddle_ext::ops::second_derivatives_run; }

// The text lasts until this thread's next call.
const char* paddle_ext_take_shape_error() {
  thread_local std::string text;
  return (text = std::exchange(paddle_ext::ops::shape_error, {})).c_str();
}
}
