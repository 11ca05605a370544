// What the training ops share. accelerate hands them only float32 on the CPU.
#pragma once

#include "ops/paddle/declare.h"
#include "ops/paddle/pooled.h"

namespace paddle_ext::ops {

// Null for a tensor that is absent or empty.
inline float* floats(const Tensor& x) {
  if (!x.initialized() || x.numel() == 0) return nullptr;
  require(x.is_cpu() && x.dtype() == DataType::FLOAT32, "tensors must be float32 on the CPU, got ",
          x.dtype(), " on ", x.place(), "; accelerate only programs that run so");
  return const_cast<float*>(x.data<float>());
}

inline float* floats(const char* name, const Tensor& x, const Dims& dims) {
  require(!x.initialized() || x.shape() == dims, name, " must have shape ", dims, ", got ",
          x.initialized() ? x.shape() : Dims{});
  return floats(x);
}

inline Tensor zeros(const Dims& dims) {
  return filled_tensor(dims, 0, DataType::FLOAT32, phi::CPUPlace());
}

// In a second derivative, the gradient that arrives for input `index`'s first gradient. If that
// first gradient was not wanted it was only a placeholder, and what arrives for it is ignored.
inline Tensor seed_of(const Tensor& seed, int wanted, size_t index) {
  return is_wanted(wanted, index) && seed.initialized() ? seed : Tensor();
}

// A graph shapes each gradient like the input that the grad op saved. For a grad op that saves
// less, gradient i is like its input kLike[i].
template <size_t... kLike>
void shape_gradients_like(const char* type) {
  const auto pick = [](const auto& inputs, const auto& /*list inputs*/, const Values&) {
    return std::decay_t<decltype(inputs)>{inputs[kLike]...};
  };
  paddle::OpMetaInfoMap::Instance()[type][1].SetInferShapeFn(pick).SetInferDtypeFn(pick);
}

template <class Attributes, size_t kOutputs = 1>
std::vector<DataType> all_float32(const std::vector<DataType>&, const Attributes&) {
  return std::vector<DataType>(kOutputs, DataType::FLOAT32);
}

}  // namespace paddle_ext::ops
