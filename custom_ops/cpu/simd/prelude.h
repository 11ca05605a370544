// What the SIMD sources need from outside, included before an instruction set is selected.
#pragma once

#include <algorithm>
#include <cassert>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>
#include <vector>

#include "core/function.h"
#include "core/range.h"
#include "cpu/simd/intrinsics.h"
#include "cpu/simd/isa.h"
#include "cpu/strided.h"
#include "cpu/threads.h"

namespace paddle_ext::cpu {
// Sixteen bytes of any element type: the part of a vector within which shuffles are cheap.
typedef float Block __attribute__((vector_size(16)));
typedef float UnalignedBlock __attribute__((vector_size(16), aligned(4), may_alias));
}  // namespace paddle_ext::cpu

// Arrays of vectors stay in registers only when everything that touches them is inlined.
#define PADDLE_EXT_INLINE inline __attribute__((always_inline))
#define PADDLE_EXT_INLINE_LAMBDA __attribute__((always_inline))
