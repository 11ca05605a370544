// The instruction sets that every kernel is built for, and the choice among them at run time.
#pragma once

#include <atomic>
#include <string>

namespace paddle_ext::cpu {

// Widest first. The baseline is SSE2 on x86-64 and NEON on aarch64.
enum class Isa { kAvx512, kAvx2, kBaseline };

constexpr int float_lanes(Isa isa) { return 16 >> int(isa); }

const char* name_of(Isa isa);

// The widest that this machine has, unless PADDLE_EXT_CPU_ISA or cap_isa says otherwise.
Isa active_isa();

// Selects the widest supported instruction set that is no wider than `name`. Throws BadArgument.
void cap_isa(const std::string& name);

// As an inline variable, the choice is shared with any second copy of this library in the process.
inline std::atomic<int> chosen_isa{-1};

}  // namespace paddle_ext::cpu
