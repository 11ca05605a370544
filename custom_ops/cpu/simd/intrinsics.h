// The compiler's intrinsics and the standard headers, which our build compiles once.
// It has no guard, at which g++ would warn as it does that.

#if defined(__x86_64__)
// g++ 12 takes the undefined vectors inside its own intrinsics for uninitialised variables.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#include <immintrin.h>
#pragma GCC diagnostic pop
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "core/standard_headers.h"
