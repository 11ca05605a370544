// CPU results whose memory comes from core/block_pool.h.
#pragma once

#include "core/block_pool.h"
#include "ops/paddle/tensors.h"

namespace paddle_ext::ops {

// Paddle exports this member, but its header hides it from custom ops.
void reset_holder(phi::DenseTensor*, const std::shared_ptr<phi::Allocation>&) asm(
    "_ZN3phi11DenseTensor11ResetHolderERKSt10shared_ptrINS_10AllocationEE");

// Uninitialised. The caller has checked that there is room for it.
inline Tensor pooled_tensor(const Dims& dims, DataType type = DataType::FLOAT32) {
  constexpr size_t kLeastPooled = 128 << 10;  // malloc keeps smaller blocks by itself
  const phi::CPUPlace place;
  size_t bytes = phi::SizeOf(type);
  for (int64_t size : dims) bytes *= size;
  void* const block = bytes < kLeastPooled ? nullptr : take_block(bytes);
  if (!block) return empty_tensor(dims, type, place);

  const auto give_back = [](phi::Allocation* held) { give_back_block(held->ptr(), held->size()); };
  const auto holder = std::make_shared<phi::Allocation>(block, bytes, +give_back, place);
  Tensor tensor = api::empty({1}, type, place);
  reset_holder(&dense(tensor), holder);
  dense(tensor).Resize(phi::make_ddim(dims));
  return tensor;
}

}  // namespace paddle_ext::ops
