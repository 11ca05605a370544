// Small helpers over paddle::Tensor that every op uses.
#pragma once

#include <atomic>

#include "core/memory.h"
#include "ops/paddle/headers.h"

namespace paddle_ext::ops {

namespace api = paddle::experimental;
using paddle::DataType;
using paddle::Tensor;
using Tensors = std::vector<Tensor>;

// Sends CPU tensors down the path for devices without a kernel of ours, so that tests can reach it.
inline std::atomic<bool> force_composed{false};

inline bool is_host(const phi::Place& place) { return place.GetType() == phi::AllocationType::CPU; }

inline bool has_cpu_kernel(const phi::Place& place) { return is_host(place) && !force_composed; }

inline bool is_half(DataType type) {
  return type == DataType::FLOAT16 || type == DataType::BFLOAT16;
}

inline bool is_floating(DataType type) {
  return type == DataType::FLOAT32 || type == DataType::FLOAT64 || is_half(type);
}

// Only ever by reference: copying a DenseTensor corrupts the heap on Paddle 2.6.
inline phi::DenseTensor& dense(const Tensor& x) {
  return static_cast<phi::DenseTensor&>(*x.impl());
}

// Before Paddle 3.3, custom ops are not shown DenseTensor::Holder.
inline std::shared_ptr<phi::Allocation>& memory_of(const Tensor& x) {
  struct Access : phi::DenseTensor {
    static constexpr auto holder() { return &Access::holder_; }
  };
  return dense(x).*Access::holder();
}

inline Tensor as_type(const Tensor& x, DataType type) {
  return x.dtype() == type ? x : api::cast(x, type);
}

// A static graph hands over the output of a CPU-only op beside device tensors, without moving it.
inline phi::Place common_place(const Tensors& inputs) {
  phi::Place place = phi::CPUPlace();
  for (const Tensor& input : inputs) {
    if (!input.initialized() || input.is_cpu() || input.is_gpu_pinned()) continue;
    require(!dense(input).storage_properties_initialized(),
            "a tensor is in a private storage format, which hides its layout; set "
            "FLAGS_npu_storage_format=0");
    require(is_host(place) || place == input.place(), "the inputs must be on one device, got ",
            place, " and ", input.place());
    place = input.place();
  }
  return place;
}

inline Tensor on_place(const Tensor& x, const phi::Place& place) {
  return !x.defined() || x.place() == place ? x : api::copy_to(x, place, /*blocking=*/true);
}

inline void require_room(const Dims& dims, DataType type, const phi::Place& place,
                         const char* remedy) {
  // A device's allocator refuses promptly by itself, once the size is known not to overflow.
  const double limit = is_host(place) ? host_memory_bytes() : 0x1p50;
  paddle_ext::require_room(dims, phi::SizeOf(type), limit, remedy);
}

inline bool has_elements(const Dims& dims) { return std::count(dims.begin(), dims.end(), 0) == 0; }

// Like api::empty, but backed by memory even with no elements: older Paddles reject an output
// whose pointer is null.
inline Tensor empty_tensor(const Dims& dims, DataType type, const phi::Place& place) {
  if (has_elements(dims)) return api::empty(dims, type, place);
  Tensor tensor = api::empty({1}, type, place);
  dense(tensor).Resize(phi::make_ddim(dims));
  return tensor;
}

inline Tensor filled_tensor(const Dims& dims, int value, DataType type, const phi::Place& place) {
  return has_elements(dims) ? api::full(dims, value, type, place) : empty_tensor(dims, type, place);
}

// Calls body(T{}) with the C++ type of a float32 or float64 tensor.
template <class Body>
void with_element_type(const Tensor& x, const Body& body) {
  x.dtype() == DataType::FLOAT64 ? body(double{}) : body(float{});
}

// Bit i of an op's `wanted` attribute asks for the gradient of input i.
inline bool is_wanted(int wanted, size_t input) { return wanted >> input & 1; }

// Paddle insists on a tensor even for a gradient that it will throw away. Its NaN check reads it.
inline Tensor placeholder(const Tensor& like) {
  return api::full({1}, 0, like.dtype(), like.place());
}

inline Tensors only_wanted(Tensors gradients, const Tensors& inputs, int wanted) {
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!is_wanted(wanted, i)) gradients[i] = placeholder(inputs[i]);
  }
  return gradients;
}

}  // namespace paddle_ext::ops
