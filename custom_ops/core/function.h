// The functions of one number that kernels apply, and the operators on two.
#pragma once

namespace paddle_ext {

// y = f(x) * scale + shift. Each f keeps a NaN.
struct Function {
  enum Kind {
    kIdentity,
    kClamp,        // x within [low, high]: relu, relu6
    kHardSigmoid,  // x * slope + offset, within [low, high]
    kHardSwish,    // x times that
    kLeakyRelu,    // x * slope below zero
    kSigmoid,
    kSwish,
    kGelu,
    kGeluTanh,
    kTanh,
    kExp,
    kAbs,
    kPower,  // x to the `slope`
    kErf,
    kLog,
    kMish,
    kElu,       // slope * (e^x - 1) below zero
    kSoftplus,  // log(1 + e^(x * slope)) / slope, or x where x * slope passes `offset`
    kQuantise,  // the whole number nearest x * slope, within [low, high]; ties go to even, or if
                // `offset` is 1 away from zero
    kRound,     // to a whole number, in the way of the Rounding at `slope`
    kLibrary,   // the C library's function at `slope` in the list of cpu/elementwise/simd.h
    kKinds,     // how many there are
  };

  enum Rounding { kToEven, kAway, kDown, kUp, kInward };

  Kind kind = kIdentity;
  float slope = 1, offset = 0, low = 0, high = 1, scale = 1, shift = 0;

  bool is_scaled() const { return scale != 1 || shift != 0; }
  bool is_identity() const { return kind == kIdentity && !is_scaled(); }
};

enum class Operator {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kMaximum,
  kMinimum,
  kPrelu,
  kPower,
  kRemainder,
  kAtan2
};

}  // namespace paddle_ext
