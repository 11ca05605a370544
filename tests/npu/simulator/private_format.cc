// Marks a tensor as stored in NC1HWC0, as the real plugin does under FLAGS_npu_storage_format.
#include "paddle/phi/api/include/tensor.h"
#include "paddle/phi/core/dense_tensor.h"

// The start of a Python paddle.Tensor.
struct TensorObject {
  void* python_header[2];
  paddle::Tensor tensor;
};

extern "C" void sim_mark_private_format(TensorObject* object) {
  auto properties = std::make_unique<phi::NPUStorageProperties>();
  properties->storage_format = 3;
  static_cast<phi::DenseTensor&>(*object->tensor.impl())
      .set_storage_properties(std::move(properties));
}
