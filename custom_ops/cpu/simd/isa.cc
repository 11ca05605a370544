#include "cpu/isa.h"

#include <algorithm>
#include <cstdlib>

namespace paddle_ext::cpu {

std::vector<const Isa*> supported_isas() {
  std::vector<const Isa*> isas;
#ifdef __x86_64__
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) {
    isas.push_back(&kAvx512);
  }
  if (has_avx2) isas.push_back(&kAvx2);
#endif
  isas.push_back(&kBaseline);
  return isas;
}

void cap_isa(const std::string& name) {
  const std::vector<std::string> names{"avx512", "avx2", "baseline"};
  const auto cap = std::find(names.begin(), names.end(), name);
  require(cap != names.end(), "PADDLE_EXT_CPU_ISA must be one of ", names, ", got '", name, "'");
  const std::vector<const Isa*> isas = supported_isas();
  chosen_isa = *std::find_if(isas.begin(), isas.end(), [&](const Isa* isa) {
    return std::find(cap, names.end(), isa->name) != names.end();
  });
}

const Isa& active_isa() {
  if (!chosen_isa) {
    const char* cap = std::getenv("PADDLE_EXT_CPU_ISA");
    cap_isa(cap && *cap ? cap : "avx512");
  }
  return *chosen_isa;
}

}  // namespace paddle_ext::cpu
