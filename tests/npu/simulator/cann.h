// What the stand-in CANN libraries share: their descriptors, and the two-phase protocol.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <vector>

#include "machine.h"

using Sizes = std::vector<int64_t>;

constexpr int kFloat = 0, kHalf = 1, kBrainFloat = 27;
constexpr int kNchw = 0, kNd = 2;
constexpr int kNullParameter = 161001, kInvalidParameter = 161002, kRuntimeError = 361001;

// Counts itself among the live handles.
struct Handle {
  Handle() { sim::count("live handles"); }
  Handle(const Handle&) = delete;
  ~Handle() { sim::count("live handles", -1); }
};

// Rounds to `digits` significant bits, ties to even.
inline float round_to(float value, int digits) {
  int exponent;
  const float fraction = std::frexp(value, &exponent);
  return std::ldexp(std::nearbyint(std::ldexp(fraction, digits)), exponent - digits);
}

// Copied into queued work, because the descriptor may be destroyed before that runs.
struct Array {
  Sizes dims, strides, storage;
  int type, format;
  int64_t offset;
  char* data;

  size_t element_bytes() const { return type == kFloat ? 4 : 2; }
  char* at(const Sizes& index) const {
    int64_t position = offset;
    for (size_t axis = 0; axis < index.size(); ++axis) position += index[axis] * strides[axis];
    return data + position * element_bytes();
  }

  float get(const Sizes& index) const {
    if (type == kFloat) return *reinterpret_cast<float*>(at(index));
    const uint16_t bits = *reinterpret_cast<uint16_t*>(at(index));
    const int width = fraction_bits(), bias = exponent_bias(), field = (bits & 0x7fff) >> width;
    const int fraction = bits & ((1 << width) - 1);
    const float size = field == 2 * bias + 1 ? (fraction ? NAN : INFINITY)
                                             : std::ldexp(fraction + (field ? 1 << width : 0),
                                                          std::max(field, 1) - bias - width);
    return bits >> 15 ? -size : size;
  }

  void set(const Sizes& index, float value) const {
    if (type == kFloat) return void(*reinterpret_cast<float*>(at(index)) = value);
    const int width = fraction_bits(), bias = exponent_bias(), infinity = (2 * bias + 1) << width;
    int bits = infinity + std::isnan(value);
    if (std::isfinite(value)) {
      const int exponent = std::max(std::ilogb(value), 1 - bias);
      const int steps = std::nearbyint(std::ldexp(std::abs(value), width - exponent));
      bits = std::min(((exponent + bias - 1) << width) + steps, infinity);
    }
    *reinterpret_cast<uint16_t*>(at(index)) = bits | std::signbit(value) << 15;
  }

  int fraction_bits() const { return type == kHalf ? 10 : 7; }
  int exponent_bias() const { return type == kHalf ? 15 : 127; }
};

struct aclTensor : Handle, Array {};
struct aclIntArray : Handle {
  Sizes values;
};
struct aclBoolArray : Handle {
  std::vector<bool> values;
};
struct aclOpExecutor : Handle {
  std::string operator_name;
  int device;
  uint64_t workspace_size;
  std::function<void()> work;
};

struct Rejection {
  int status;
  std::string reason;
};

inline void demand(bool holds, const char* reason, int status = kInvalidParameter) {
  if (!holds) throw Rejection{status, reason};
}

enum class Family { k910, k310P, k310B, kA2OrLater };
Family chip_family();

void check_tensor(const aclTensor* tensor, size_t rank, int format, int type);

// Phase one: `prepare` checks the arguments, throwing a Rejection, and returns the work.
int first_phase(const std::string& name, uint64_t* workspace_size, aclOpExecutor** executor,
                const std::function<std::function<void()>()>& prepare);
int second_phase(const std::string& name, void* workspace, uint64_t size, aclOpExecutor* executor,
                 void* stream);
