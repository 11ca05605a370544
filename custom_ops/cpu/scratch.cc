#include "cpu/scratch.h"

#include <sys/mman.h>

#include <new>

#include "core/range.h"
#include "cpu/context.h"

namespace paddle_ext::cpu {

Bytes::Bytes(int64_t size) : size_(size) {
  void* data = nullptr;
  if (posix_memalign(&data, 64, size) != 0) throw std::bad_alloc();
  data_.reset(data);
  // Kernels stride through large blocks, and would miss the TLB on most small pages.
  constexpr int64_t kHugePage = 2 << 20;
  const int64_t start = reinterpret_cast<int64_t>(data), first = round_up(start, kHugePage),
                end = (start + size) / kHugePage * kHugePage;
  if (first < end) madvise(reinterpret_cast<void*>(first), end - first, MADV_HUGEPAGE);
}

ScratchStack& ScratchStack::current() {
  if (ScratchStack* const lent = lent_stacks()) return *lent;
  thread_local ScratchStack own;
  return own;
}

void* ScratchStack::push(int64_t bytes) {
  if (depth_ == blocks_.size()) blocks_.emplace_back();
  Bytes& block = blocks_[depth_];
#ifdef __SANITIZE_ADDRESS__
  const bool fits = bytes == block.size();  // spare room would hide an overrun
#else
  const bool fits = bytes <= block.size();
#endif
  if (!fits) block = Bytes(bytes);
  ++depth_;
  return block.as<void>();
}

}  // namespace paddle_ext::cpu
