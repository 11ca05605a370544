// Paddle lists its threads' memory statistics by pointers into each thread's own storage, and a
// thread that ends adds its numbers to another's. In a forked child those others are gone and their
// storage is freed, so that write would spoil the heap. A child therefore forgets them.
//
// That means rewriting a private struct, so it is compiled only for the versions of Paddle that
// paddle_ext/_paddle/custom_ops.py lists as checked.
#ifdef PADDLE_EXT_PRIVATE_LAYOUTS_WERE_CHECKED
#include <pthread.h>

#include <cstdint>
#include <memory>
#include <shared_mutex>
#include <thread>
#include <unordered_map>

namespace paddle_ext::ops {

// As phi::ThreadDataRegistry keeps it. That is private, and its header needs glog, which no wheel
// of Paddle holds.
struct ThreadList {
  std::shared_mutex lock;
  std::unordered_map<uint64_t, void*> statistics;
};

#define PADDLE_EXT_LIST_OF(type) \
  asm("_ZZN3phi18ThreadDataRegistryIN6paddle6memory" type "EE11GetInstanceEvE8instance")
[[gnu::weak]] extern std::shared_ptr<ThreadList> allocated_by_thread
    PADDLE_EXT_LIST_OF("24HostMemoryStatAllocated0");
[[gnu::weak]] extern std::shared_ptr<ThreadList> reserved_by_thread
    PADDLE_EXT_LIST_OF("23HostMemoryStatReserved0");

namespace {

void forget_other_threads() {
  const uint64_t own = std::hash<std::thread::id>()(std::this_thread::get_id());
  for (const auto* list : {&allocated_by_thread, &reserved_by_thread}) {
    if (!list || !*list) continue;
    auto entry = (*list)->statistics.extract(own);
    // Not destroyed, since a lost thread may hold its lock.
    (new (list->get()) ThreadList)->statistics.insert(std::move(entry));
  }
}

}  // namespace
}  // namespace paddle_ext::ops

extern "C" void paddle_ext_forget_threads_at_forks() {
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, paddle_ext::ops::forget_other_threads);
}
#else
extern "C" void paddle_ext_forget_threads_at_forks() {}
#endif
