// Refuses results that cannot fit, before Linux grants the memory and later kills the process.
#pragma once

#include <algorithm>

#include "core/error.h"
#include "core/memory_limit.h"

namespace paddle_ext {

inline void require_room(const Dims& dims, size_t element_bytes, double limit, const char* remedy) {
  constexpr double kGiB = 1 << 30;
  double bytes = element_bytes;
  for (int64_t size : dims) bytes *= size;
  if (bytes > limit) {
    throw TooLarge(message("the result, of shape ", dims, ", needs ", bytes / kGiB,
                           " GiB and the limit is ", limit / kGiB, " GiB; ", remedy));
  }
}

}  // namespace paddle_ext
