// The type in which boxes are computed, which their numbers decide.
#pragma once

#include "cpu/boxes/magnitudes.h"
#include "ops/paddle/tensors.h"

namespace paddle_ext::ops {

// Whether float32 may round its numbers.
inline bool is_wide_integer(DataType type) {
  return type == DataType::INT32 || type == DataType::INT64;
}

// `boxes` is on the host, and T is its type.
template <class T>
std::optional<double> find_beyond(cpu::BoxLimits limits, const Tensor& boxes, BoxOptions options) {
  return cpu::find_beyond(limits, options, boxes.data<T>(), boxes.numel() / options.numbers());
}

// A set of boxes on the host, in float64. Throws BadArgument if even that cannot compute with them.
inline Tensor in_float64(const char* name, const Tensor& boxes, BoxOptions options) {
  const Tensor wide = as_type(on_place(boxes, phi::CPUPlace()), DataType::FLOAT64);
  if (boxes.dtype() == DataType::INT64) {
    const auto found = find_beyond<double>({0, 0x1p53 - 1}, wide, options);
    require(!found, name, " must hold integers below 2^53, which float64 keeps exactly, got ",
            found.value_or(0), "; move the boxes nearer to the origin");
  } else if (boxes.dtype() == DataType::FLOAT64) {
    const auto found = find_beyond<double>(cpu::kFloat64Limits, wide, options);
    require(!found, name, " must have sides of 0 or at least ", cpu::kFloat64Limits.least_side,
            " and coordinates up to ", cpu::kFloat64Limits.largest_number,
            ", so that areas fit float64, got ", found.value_or(0), "; scale the boxes");
  }
  return wide;
}

// `boxes` is on the host, and is not float64.
inline bool fits_float32(const Tensor& boxes, BoxOptions options) {
  const cpu::BoxLimits limits =
      is_wide_integer(boxes.dtype()) ? cpu::BoxLimits{0, 0x1p24 - 1} : cpu::kFloat32Limits;
  return !find_beyond<float>(limits, as_type(boxes, DataType::FLOAT32), options);
}

}  // namespace paddle_ext::ops
