// Stands in for libnnopbase.so.
#include <memory>
#include <set>

#include "cann.h"

namespace {

template <class Descriptor>
int destroy(const Descriptor* descriptor) {
  delete descriptor;
  return descriptor ? 0 : kNullParameter;
}

}  // namespace

extern "C" {

aclTensor* aclCreateTensor(const int64_t* dims, uint64_t rank, int type, const int64_t* strides,
                           int64_t offset, int format, const int64_t* storage,
                           uint64_t storage_rank, void* data) {
  if (sim::enter("aclCreateTensor")) return nullptr;
  auto* tensor = new aclTensor;
  static_cast<Array&>(*tensor) = {{dims, dims + rank},
                                  {strides, strides + rank},
                                  {storage, storage + storage_rank},
                                  type,
                                  format,
                                  offset,
                                  static_cast<char*>(data)};
  return tensor;
}

aclIntArray* aclCreateIntArray(const int64_t* values, uint64_t count) {
  return sim::enter("aclCreateIntArray") ? nullptr : new aclIntArray{{}, {values, values + count}};
}

aclBoolArray* aclCreateBoolArray(const bool* values, uint64_t count) {
  return sim::enter("aclCreateBoolArray")
             ? nullptr
             : new aclBoolArray{{}, std::vector<bool>(values, values + count)};
}

int aclDestroyTensor(const aclTensor* tensor) { return destroy(tensor); }
int aclDestroyIntArray(const aclIntArray* array) { return destroy(array); }
int aclDestroyBoolArray(const aclBoolArray* array) { return destroy(array); }
int aclDestroyAclOpExecutor(aclOpExecutor* executor) { return destroy(executor); }
}

Family chip_family() {
  const std::string chip = sim::setting("chip");
  const std::set<std::string> first{"Ascend910A", "Ascend910B", "Ascend910ProA", "Ascend910ProB",
                                    "Ascend910PremiumA"};
  if (first.count(chip)) return Family::k910;
  if (chip.find("310P") != chip.npos) return Family::k310P;
  return chip.find("310B") != chip.npos ? Family::k310B : Family::kA2OrLater;
}

void check_tensor(const aclTensor* tensor, size_t rank, int format, int type) {
  demand(tensor, "a tensor is null", kNullParameter);
  demand(type == kFloat || type == kHalf || type == kBrainFloat, "unsupported dtype");
  demand(type != kBrainFloat || chip_family() == Family::kA2OrLater, "BF16 needs A2 or later");
  demand(tensor->type == type, "the dtypes differ");
  demand(tensor->dims.size() == rank, "wrong rank");
  demand(tensor->format == format, "wrong format");
  demand(reinterpret_cast<uintptr_t>(tensor->data) % 32 == 0, "data is not 32-byte aligned");
  int64_t stored = 1, last = tensor->offset;
  for (int64_t size : tensor->storage) stored *= size;
  for (size_t axis = 0; axis < rank; ++axis) {
    demand(tensor->dims[axis] > 0, "a tensor is empty");
    last += (tensor->dims[axis] - 1) * tensor->strides[axis];
  }
  demand(last < stored, "the view leaves its storage");
  demand(sim::owns(sim::current_device(), tensor->data, stored * tensor->element_bytes()),
         "data is not memory of the current device");
}

int first_phase(const std::string& name, uint64_t* workspace_size, aclOpExecutor** executor,
                const std::function<std::function<void()>()>& prepare) {
  if (const int status = sim::enter(name + "GetWorkspaceSize")) return status;
  try {
    demand(workspace_size && executor, "workspaceSize or executor is null", kNullParameter);
    if (const std::string status = sim::setting("decline"); !status.empty())
      throw Rejection{std::stoi(status), "this chip or shape is not supported"};
    const auto work = prepare();
    const std::string demanded = sim::setting("workspace");
    *workspace_size = demanded.empty() ? 1000 : std::stoull(demanded);
    *executor = new aclOpExecutor{{}, name, sim::current_device(), *workspace_size, work};
    return 0;
  } catch (const Rejection& rejection) {
    return sim::fail(rejection.status, name + ": " + rejection.reason);
  }
}

int second_phase(const std::string& name, void* workspace, uint64_t size, aclOpExecutor* executor,
                 void* stream) {
  const std::unique_ptr<aclOpExecutor> consumed(executor);
  if (const int status = sim::enter(name)) return status;
  try {
    demand(executor && stream, "executor or stream is null", kNullParameter);
    demand(executor->operator_name == name, "the executor is another operator's");
    const int device = static_cast<sim::Stream*>(stream)->device;
    demand(device == executor->device && device == sim::current_device(),
           "the stream is another device's", kRuntimeError);
    demand(size >= executor->workspace_size && (size == 0 || sim::owns(device, workspace, size)),
           "bad workspace");
    sim::count(name + " on npu:" + std::to_string(device));
    sim::enqueue([workspace, size, work = executor->work] {
      if (size > 0) std::memset(workspace, 0xff, size);
      work();
    });
    return 0;
  } catch (const Rejection& rejection) {
    return sim::fail(rejection.status, name + ": " + rejection.reason);
  }
}
