// Compiles one kernel family for every instruction set. A family's .cc file does
//
//   #define PADDLE_EXT_SIMD_SOURCE "cpu/<family>/simd.h"
//   #include "cpu/simd/for_each_isa.h"
//
// and then calls PADDLE_EXT_FOR_ACTIVE_ISA(function)(arguments).
//
// The files under PADDLE_EXT_SIMD_SOURCE are read once for each set, so they have no include guard.
// Whatever else they need is included before this file: a standard header first read here could
// leave AVX-512 code in a function that the whole library shares.
#pragma once

#include "cpu/simd/prelude.h"

// clang-format off
#if defined(__x86_64__) && !defined(PADDLE_EXT_BASELINE_ONLY)
#pragma GCC push_options
#ifndef PADDLE_EXT_EMULATE_AVX512
#pragma GCC target("avx2,fma,avx512f,avx512dq,avx512vl,avx512bw")
#endif
namespace paddle_ext::cpu::avx512 {
namespace {
#include "cpu/simd/avx512.h"
#include "cpu/simd/vector.h"
#include "cpu/simd/transpose.h"
#include PADDLE_EXT_SIMD_SOURCE
}
}
#pragma GCC pop_options

#pragma GCC push_options
#pragma GCC target("avx2,fma")
namespace paddle_ext::cpu::avx2 {
namespace {
#include "cpu/simd/avx2.h"
#include "cpu/simd/vector.h"
#include "cpu/simd/transpose.h"
#include PADDLE_EXT_SIMD_SOURCE
}
}
#pragma GCC pop_options

#define PADDLE_EXT_FOR_ISA(isa, ...)             \
  ((isa) == Isa::kAvx512 ? &avx512::__VA_ARGS__  \
   : (isa) == Isa::kAvx2 ? &avx2::__VA_ARGS__    \
                         : &baseline::__VA_ARGS__)
#else
#define PADDLE_EXT_FOR_ISA(isa, ...) (&baseline::__VA_ARGS__)
#endif

#define PADDLE_EXT_FOR_ACTIVE_ISA(...) PADDLE_EXT_FOR_ISA(active_isa(), __VA_ARGS__)

namespace paddle_ext::cpu::baseline {
namespace {
#include "cpu/simd/baseline.h"
#include "cpu/simd/vector.h"
#include "cpu/simd/transpose.h"
#include PADDLE_EXT_SIMD_SOURCE
}
}
// clang-format on
