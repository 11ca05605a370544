// Refuses results that cannot fit, before Linux grants the memory and later kills the process.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "core/error.h"

namespace paddle_ext {

// The machine's memory, or the container's limit when that is lower.
inline double host_memory_bytes() {
  static const double bytes = [] {
    double least = double(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
    for (const char* file :
         {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
      if (double limit; std::ifstream(file) >> limit) least = std::min(least, limit);
    }
    return least;
  }();
  return bytes;
}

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
