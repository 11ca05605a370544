// Memory that a kernel fetches as it computes, so that the pass after it finds that in cache. A
// pass that only streams would wait for memory with the FMA units idle, and then the other way
// round.
#pragma once

#include "cpu/strided.h"

namespace paddle_ext::cpu {

class Lookahead {
 public:
  // One prefetch for each turn of a loop. Integers, because they may point outside any buffer.
  struct Stream {
    uintptr_t at;
    int64_t step;
  };

  // The prefetches are spread evenly over `work`, which the calls of take() then use up.
  explicit Lookahead(double work) : work_(work) {}

  // Queues rows to prefetch, from at most four matrices. A null matrix is left out.
  void add(Matrix matrix, Range rows) {
    if (!matrix.data) return;
    const auto first = reinterpret_cast<int64_t>(matrix.data), step = matrix.row_step * 4;
    bytes_ += rows.size() * step;
    ranges_[count_++] = {first + rows.begin * step, first + rows.end * step};
  }

  Stream take(double work, int64_t turns) {
    while (next_ < count_ && ranges_[next_].size() <= 0) ++next_;
    if (next_ == count_) return {reinterpret_cast<uintptr_t>(this), 0};
    constexpr int64_t kLine = 64;
    Range& range = ranges_[next_];
    const int64_t due = std::min<int64_t>(bytes_ * work / work_, range.size());
    const int64_t step = std::min(due / turns + 1, kLine);
    return {uintptr_t(std::exchange(range.begin, range.begin + step * turns)), step};
  }

 private:
  double work_;
  Range ranges_[4];
  int64_t bytes_ = 0;
  int count_ = 0, next_ = 0;
};

}  // namespace paddle_ext::cpu
