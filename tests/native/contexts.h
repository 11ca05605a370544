// The contexts under which the checkers run kernels.
#pragma once

#include "cpu/context.h"

inline paddle_ext::cpu::Context context_with(const char* instruction_set, int threads = 1) {
  return {threads, &paddle_ext::cpu::best_instruction_set(instruction_set)};
}
