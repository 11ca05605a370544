// Owned descriptors, and the checked two-phase call.
#pragma once

#include "npu/cann.h"
#include "npu/chip.h"
#include "npu/operators.h"

namespace paddle_ext::npu {

// Reading CANN's message clears it.
inline std::string failure(const std::string& call, const std::string& outcome) {
  const char* detail = cann().recent_error();
  return message(call, " ", outcome, ": ", detail && *detail ? detail : "CANN gave no message");
}

inline std::string failure(const std::string& call, acl::Status status) {
  const char* hint =
      status == acl::kOppPathUnset ? " (ASCEND_OPP_PATH is unset: source CANN's set_env.sh)" : "";
  return failure(call, message("returned ", status, hint));
}

template <class Handle>
using Owned = std::unique_ptr<Handle, acl::Destroy<const Handle>*>;

template <class Handle>
Owned<Handle> own(const char* call, Handle* handle, acl::Destroy<const Handle>* destroy) {
  if (!handle) throw std::runtime_error(failure(call, "returned null"));
  return {handle, destroy};
}

inline Owned<acl::IntArray> describe(const Dims& values) {
  return own("aclCreateIntArray", cann().create_int_array(values.data(), values.size()),
             cann().destroy_int_array);
}

inline Owned<acl::BoolArray> describe(const bool (&values)[3]) {
  return own("aclCreateBoolArray", cann().create_bool_array(values, 3), cann().destroy_bool_array);
}

inline Owned<acl::Tensor> describe(const View& view) {
  if (!view.data) return {nullptr, cann().destroy_tensor};
  Dims strides(view.dims.size());
  int64_t count = 1;
  for (size_t axis = strides.size(); axis-- > 0; count *= view.dims[axis]) strides[axis] = count;

  // CANN wants 32-byte alignment. A slice may lack it, but the allocation that it lies in has it.
  const auto address = reinterpret_cast<uintptr_t>(view.data), base = address / 32 * 32;
  const int64_t offset = (address - base) / (view.type == acl::DataType::kFloat32 ? 4 : 2);
  const Dims storage = offset == 0 ? view.dims : Dims{offset + count};
  const acl::Format format = view.dims.size() == 4 ? acl::Format::kNchw : acl::Format::kNd;
  return own(
      "aclCreateTensor",
      cann().create_tensor(view.dims.data(), view.dims.size(), view.type, strides.data(), offset,
                           format, storage.data(), storage.size(), reinterpret_cast<void*>(base)),
      cann().destroy_tensor);
}

// Whether phase one is saying "not here", rather than reporting a fault. kRuntimeError is its
// answer to a chip, of any generation, that the operator was not built for.
inline bool is_refusal(acl::Status status) {
  return status == acl::kKernelNotFound || status == acl::kUnsupportedShape ||
         status == acl::kRuntimeError;
}

// Descriptors passed as temporaries live until both phases are over.
template <class Prepare, class... Arguments>
bool call(const Operator<Prepare>& op, const Queue& queue, Arguments... arguments) {
  if (!op.prepare || !op.launch) return false;
  uint64_t bytes = 0;
  acl::Executor* prepared = nullptr;
  if (const acl::Status status = op.prepare(arguments..., &bytes, &prepared);
      status != acl::kSuccess) {
    const std::string reason = failure(message(op.name, "GetWorkspaceSize"), status);
    if (!is_refusal(status)) throw std::runtime_error(reason);
    warn_once(message(op.name, status), reason + "; using Paddle's elementwise ops instead");
    return false;
  }

  const auto discard = [](acl::Executor* unused) {
    if (cann().destroy_executor) cann().destroy_executor(unused);
  };
  std::unique_ptr<acl::Executor, decltype(discard)> executor(prepared, discard);
  const std::shared_ptr<void> workspace = bytes > 0 ? queue.allocate(bytes) : nullptr;
  const acl::Status status = op.launch(workspace.get(), bytes, executor.release(), queue.stream);
  if (status != acl::kSuccess) throw std::runtime_error(failure(op.name, status));
  return true;
}

}  // namespace paddle_ext::npu
