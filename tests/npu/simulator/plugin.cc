// A Paddle custom-device plugin that registers "npu" on host memory. Paddle's own ops, other than
// those in stock_kernels.cc, fall back to the CPU through its copies.
#include <cstdint>
#include <cstring>

#include "machine.h"
#include "paddle/phi/backends/device_ext.h"

namespace {

const auto succeed = [](auto...) { return C_SUCCESS; };

const auto synchronise = [](auto...) {
  sim::count("synchronisations");
  sim::drain();
  return C_SUCCESS;
};

C_Status copy(C_Device, void* to, const void* from, size_t bytes) {
  sim::drain();
  std::memmove(to, from, bytes);
  return C_SUCCESS;
}

C_Status copy_to_host(C_Device device, void* to, const void* from, size_t bytes) {
  sim::count("copies to host");
  return copy(device, to, from, bytes);
}

template <auto kCopy>
C_Status on_stream(C_Device device, C_Stream, void* to, const void* from, size_t bytes) {
  return kCopy(device, to, from, bytes);
}

}  // namespace

void InitPlugin(CustomRuntimeParams* params) {
  PADDLE_CUSTOM_RUNTIME_CHECK_VERSION(params);
  params->device_type = const_cast<char*>("npu");
  params->sub_device_type = const_cast<char*>("simulator");
  C_DeviceInterface& api = *params->interface;

  api.get_device_count = [](size_t* count) { return *count = sim::kDevices, C_SUCCESS; };
  api.get_device_list = [](size_t* ids) {
    for (int id = 0; id < sim::kDevices; ++id) ids[id] = id;
    return C_SUCCESS;
  };
  api.set_device = [](C_Device device) { return sim::current_device() = device->id, C_SUCCESS; };
  api.get_device = [](C_Device device) { return device->id = sim::current_device(), C_SUCCESS; };

  api.create_stream = [](C_Device device, C_Stream* stream) {
    *stream = reinterpret_cast<C_Stream>(new sim::Stream{device->id});
    return C_SUCCESS;
  };
  api.destroy_stream = [](C_Device, C_Stream stream) {
    delete reinterpret_cast<sim::Stream*>(stream);
    return C_SUCCESS;
  };
  // All work runs in the order it was queued, so an event has nothing to hold.
  api.create_event = [](C_Device device, C_Event* event) {
    return *event = reinterpret_cast<C_Event>(device), C_SUCCESS;
  };
  api.destroy_event = succeed;
  api.record_event = succeed;
  api.query_event = succeed;
  api.stream_wait_event = succeed;
  api.synchronize_event = synchronise;
  api.synchronize_stream = synchronise;
  api.synchronize_device = synchronise;

  api.device_memory_allocate = [](C_Device device, void** memory, size_t bytes) {
    *memory = sim::allocate(device->id, bytes);
    return *memory ? C_SUCCESS : C_FAILED;
  };
  api.device_memory_deallocate = [](C_Device, void* memory, size_t) {
    return sim::release(memory), C_SUCCESS;
  };
  api.device_memory_stats = [](C_Device, size_t* total, size_t* free) {
    return *total = *free = size_t{1} << 32, C_SUCCESS;
  };
  api.device_min_chunk_size = [](C_Device, size_t* bytes) { return *bytes = 512, C_SUCCESS; };

  api.memory_copy_h2d = api.memory_copy_d2d = copy;
  api.memory_copy_d2h = copy_to_host;
  api.async_memory_copy_h2d = api.async_memory_copy_d2d = on_stream<copy>;
  api.async_memory_copy_d2h = on_stream<copy_to_host>;
}
