// The instruction sets that every kernel is built for, and the choice among them at run time.
#pragma once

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

// The best that this processor has, up to the one called `cap` unless that is null or empty. Throws
// BadArgument, which speaks of `cap` as `argument`.
const InstructionSet& best_instruction_set(const char* cap,
                                           const char* argument = "the instruction set");

}  // namespace paddle_ext::cpu
