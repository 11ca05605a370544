// What the kernels ask of the processor that they run on.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstdint>

namespace paddle_ext::cpu {

// One core's second-level cache. It decides how work is cut up, and never a result.
inline int64_t cache_bytes() {
  static const int64_t bytes =
      std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 512 << 10, 2 << 20);
  return bytes;
}

// Has this thread take numbers below 1e-38 for zero. Trained weights hold some, and each would cost
// an Intel core a hundred cycles.
class FlushDenormals {
#ifdef __x86_64__
 public:
  FlushDenormals() : usual_(__builtin_ia32_stmxcsr()) {
    __builtin_ia32_ldmxcsr(usual_ | kInputsAndResults);
  }
  ~FlushDenormals() { __builtin_ia32_ldmxcsr(usual_); }

 private:
  static constexpr unsigned kInputsAndResults = 0x8040;
  unsigned usual_;
#endif
};

}  // namespace paddle_ext::cpu
