#include "ops/paddle/npu_device.h"

#include "npu/cann.h"
#include "npu/chip.h"
#include "paddle/phi/api/include/context_pool.h"
#include "paddle/phi/backends/custom/custom_context.h"
#include "paddle/phi/backends/device_manager.h"

namespace paddle_ext::ops {

NpuDevice::PutBack::~PutBack() {
  try {
    phi::DeviceManager::SetDevice("npu", device);
  } catch (const std::exception& error) {  // leaving a destructor, it would abort the process
    npu::warn_once("SetDevice", message("cannot return to npu:", device, ": ", error.what()));
  }
}

NpuDevice::NpuDevice(const phi::Place& place) : earlier_{phi::DeviceManager::GetDevice("npu")} {
  phi::DeviceManager::SetDevice(place);
  const phi::DeviceContext* context = api::DeviceContextPool::Instance().Get(place);
  queue_.stream = static_cast<const phi::CustomContext*>(context)->stream();
  queue_.allocate = [place](uint64_t bytes) {
    const std::shared_ptr<phi::Allocation> memory = paddle::GetAllocator(place)->Allocate(bytes);
    return std::shared_ptr<void>(memory, memory->ptr());
  };
}

npu::acl::DataType acl_type(DataType type) {
  using Acl = npu::acl::DataType;
  return type == DataType::FLOAT16    ? Acl::kFloat16
         : type == DataType::BFLOAT16 ? Acl::kBfloat16
                                      : Acl::kFloat32;
}

npu::View view_of(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  return {tensor.data(), tensor.shape(), acl_type(tensor.dtype())};
}

}  // namespace paddle_ext::ops

extern "C" bool paddle_ext_has_cann() {
  try {
    paddle_ext::npu::cann();
    return true;
  } catch (const std::runtime_error&) {
    return false;
  }
}
