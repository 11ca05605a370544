// Paddle's side of an npu: its current device, stream, allocator and tensors.
#pragma once

#include "npu/operators.h"
#include "ops/paddle/tensors.h"

namespace paddle_ext::ops {

inline bool is_npu(const phi::Place& place) {
  return place.GetType() == phi::AllocationType::CUSTOM && place.GetDeviceType() == "npu";
}

// Makes a device current for its lifetime: dygraph does not switch to a tensor's own device, and
// phi::DeviceGuard never switches back.
class NpuDevice {
 public:
  explicit NpuDevice(const phi::Place& place);
  NpuDevice(const NpuDevice&) = delete;

  const npu::Queue& queue() const { return queue_; }

 private:
  struct PutBack {
    int device;
    ~PutBack();
  } earlier_;
  npu::Queue queue_;
};

// An undefined tensor gives an absent view.
npu::View view_of(const Tensor& tensor);

// float32, float16 or bfloat16.
npu::acl::DataType acl_type(DataType type);

}  // namespace paddle_ext::ops
