#include "core/block_pool.h"

#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <map>
#include <thread>

#include "core/fork_safe_mutex.h"
#include "core/range.h"

namespace paddle_ext {
namespace {

constexpr int64_t kCacheLine = 64, kHugePage = 2 << 20;
constexpr int64_t kMappingBytes = 1 << 30;  // untouched pages cost nothing
constexpr int64_t kAlwaysKept = 64 << 20;
// The pool is nearly empty after every training step. Only a pause this long means the last one.
constexpr std::chrono::seconds kPause{5};

class Pool {
 public:
  void* take(int64_t bytes) {
    auto gap = std::find_if(gaps_.begin(), gaps_.end(),
                            [=](const auto& gap) { return gap.second - gap.first >= bytes; });
    if (gap == gaps_.end() && (gap = map_more(bytes)) == gaps_.end()) return nullptr;
    const auto [begin, end] = *gap;
    if (begin + bytes < end) gaps_[begin + bytes] = end;
    gaps_.erase(gap);
    peak_ = std::max(peak_, live_ += bytes);
    was_busy_ |= !is_nearly_empty();
    return reinterpret_cast<void*>(begin);
  }

  void give_back(int64_t begin, int64_t bytes) {
    auto gap = gaps_.emplace(begin, begin + bytes).first;
    if (gap != gaps_.begin() && std::prev(gap)->second == begin) join_next(--gap);
    if (std::next(gap) != gaps_.end() && std::next(gap)->first == gap->second) join_next(gap);
    live_ -= bytes;
    if (is_nearly_empty() && std::exchange(watched_in_, getpid()) != getpid()) start_watching();
  }

 private:
  using Gaps = std::map<int64_t, int64_t>;  // from the first address to one past the last

  bool is_nearly_empty() const { return peak_ > kAlwaysKept && live_ < peak_ / 16; }

  void start_watching() try {
    std::thread([this] {
      std::unique_lock lock(fork_safe_mutex<Pool>());
      do {
        was_busy_ = false;
        lock.unlock();
        std::this_thread::sleep_for(kPause);
        lock.lock();
      } while (was_busy_);
      if (is_nearly_empty()) offer_gaps();
      watched_in_ = 0;
    }).detach();
  } catch (const std::system_error&) {  // no more threads are allowed
    offer_gaps();
    watched_in_ = 0;
  }

  Gaps::iterator map_more(int64_t bytes) {
    const int64_t size = std::max(round_up(bytes, kHugePage), kMappingBytes);
    void* const start = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) return gaps_.end();
    madvise(start, size, MADV_HUGEPAGE);
    const auto begin = reinterpret_cast<int64_t>(start);
    return gaps_.emplace(begin, begin + size).first;
  }

  void join_next(Gaps::iterator gap) {
    gap->second = std::next(gap)->second;
    gaps_.erase(std::next(gap));
  }

  // The pages stay mapped, but Linux may take them whenever anyone is short of memory.
  void offer_gaps() {
    for (const auto [begin, end] : gaps_) {
      const int64_t first = round_up(begin, kHugePage), last = end / kHugePage * kHugePage;
      if (first < last) madvise(reinterpret_cast<void*>(first), last - first, MADV_FREE);
    }
    peak_ = live_;
  }

  Gaps gaps_;
  int64_t live_ = 0, peak_ = 0;
  bool was_busy_ = false;
  pid_t watched_in_ = 0;  // the process whose thread waits for a pause; a fork leaves that behind
};

// Never destroyed, since tensors outlive static objects.
Pool& pool() {
  static Pool* const instance = new Pool;
  return *instance;
}

}  // namespace

void* take_block(size_t bytes) {
  const std::lock_guard lock(fork_safe_mutex<Pool>());
  return pool().take(round_up(bytes, kCacheLine));
}

void give_back_block(void* block, size_t bytes) {
  const std::lock_guard lock(fork_safe_mutex<Pool>());
  pool().give_back(reinterpret_cast<int64_t>(block), round_up(bytes, kCacheLine));
}

}  // namespace paddle_ext
