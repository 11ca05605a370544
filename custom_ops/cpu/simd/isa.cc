#include "cpu/simd/isa.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <algorithm>

#include "core/error.h"

namespace paddle_ext::cpu {
namespace {

#ifdef __x86_64__
constexpr int kBaselineFeatures = kPairs;

// __builtin_cpu_supports knows it only from g++ 11 on. Its bit is in subleaf 1 of leaf 7.
[[maybe_unused]] bool has_avx_vnni() {
  unsigned last_subleaf, features, unused;
  return __get_cpuid_count(7, 0, &last_subleaf, &unused, &unused, &unused) && last_subleaf >= 1 &&
         __get_cpuid_count(7, 1, &features, &unused, &unused, &unused) && (features & 1 << 4);
}
#else
constexpr int kBaselineFeatures = 0;
#endif

constexpr InstructionSet kSets[] = {{"avx512_vnni", Isa::kAvx512, kPairs | kVnni},
                                    {"avx512", Isa::kAvx512, kPairs},
                                    {"avx_vnni", Isa::kAvx2, kPairs | kVnni},
                                    {"avx2", Isa::kAvx2, kPairs},
                                    {"baseline", Isa::kBaseline, kBaselineFeatures}};

bool is_supported(const InstructionSet& set) {
  if (set.isa == Isa::kBaseline) return true;
#if defined(__x86_64__) && !defined(PADDLE_EXT_BASELINE_ONLY)
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#ifdef PADDLE_EXT_EMULATE_AVX512
  return set.isa == Isa::kAvx512 || has_avx2;
#else
  const bool needs_vnni = set.features & kVnni;
  if (set.isa == Isa::kAvx2) return has_avx2 && (!needs_vnni || has_avx_vnni());
  return has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
         __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
         (!needs_vnni || __builtin_cpu_supports("avx512vnni"));
#endif
#else
  return false;
#endif
}

}  // namespace

const InstructionSet& best_instruction_set(const char* cap, const char* argument) {
  std::vector<std::string> names;
  for (const InstructionSet& set : kSets) names.push_back(set.name);
  const int first = cap && *cap ? position(argument, cap, names) : 0;
  return *std::find_if(kSets + first, std::end(kSets), is_supported);
}

}  // namespace paddle_ext::cpu
