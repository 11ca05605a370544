#include "cpu/simd/isa.h"

#include <algorithm>
#include <cstdlib>

#include "core/error.h"

namespace paddle_ext::cpu {
namespace {

constexpr const char* kNames[] = {"avx512", "avx2", "baseline"};

bool is_supported(Isa isa) {
#if defined(PADDLE_EXT_EMULATE_AVX512)
  if (isa == Isa::kAvx512) return true;
#endif
#ifdef __x86_64__
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (isa == Isa::kAvx2) return has_avx2;
  if (isa == Isa::kAvx512) {
    return has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
  }
#endif
  return isa == Isa::kBaseline;
}

}  // namespace

const char* name_of(Isa isa) { return kNames[int(isa)]; }

void cap_isa(const std::string& name) {
  int index = position("PADDLE_EXT_CPU_ISA", name, {std::begin(kNames), std::end(kNames)});
  while (!is_supported(Isa(index))) ++index;
  chosen_isa = index;
}

Isa active_isa() {
  if (chosen_isa < 0) {
    const char* cap = std::getenv("PADDLE_EXT_CPU_ISA");
    cap_isa(cap && *cap ? cap : kNames[0]);
  }
  return Isa(chosen_isa.load());
}

}  // namespace paddle_ext::cpu
