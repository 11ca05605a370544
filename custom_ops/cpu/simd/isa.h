// The instruction sets that every kernel is built for, and the choice among them at run time.
#pragma once

#include <atomic>
#include <string>

namespace paddle_ext::cpu {

// Widest first. The baseline is SSE2 on x86-64 and NEON on aarch64.
enum class Isa { kAvx512, kAvx2, kBaseline };

constexpr int float_lanes(Isa isa) { return 16 >> int(isa); }

enum Feature {
  kPairs = 1,  // pmaddwd, which multiplies pairs of int16 and adds each pair up
  kVnni = 2,   // vpdpwssd and vpdpbusd, which also accumulate, and take fours of int8
};

struct InstructionSet {
  const char* name;
  Isa isa;
  int features;
};

// The best that this machine has, unless PADDLE_EXT_CPU_ISA or cap_isa says otherwise.
const InstructionSet& active_set();
inline Isa active_isa() { return active_set().isa; }

// Selects the best supported instruction set that is no better than `name`. Throws BadArgument.
void cap_isa(const std::string& name);

// As an inline variable, the choice is shared with any second copy of this library in the process.
inline std::atomic<int> chosen_set{-1};

}  // namespace paddle_ext::cpu
