// How the kernels of batch_norm.h share out their work.
#pragma once

#include <cassert>

#include "core/range.h"
#include "cpu/norm/batch_norm.h"
#include "cpu/threads.h"

namespace paddle_ext::cpu {

inline void for_each_channel(const BatchNorm& norm, Callback<void(int64_t)> body) {
  assert(norm.count() > 0 && norm.channels > 0 && !norm.activation.is_scaled());
  const double operations = 8.0 * norm.count();
  parallel_for(norm.channels, operations * norm.channels, [&](int64_t begin, int64_t end) {
    for (int64_t channel = begin; channel < end; ++channel) {
      poll_interrupt(operations);
      body(channel);
    }
  });
}

inline void for_each_stretch(int64_t count, Callback<void(Range)> body) {
  constexpr int64_t kStretch = 16 << 10;
  parallel_for(ceil_div(count, kStretch), 4.0 * count, [&](int64_t begin, int64_t end) {
    for (int64_t at = begin * kStretch; at < end * kStretch; at += kStretch) {
      poll_interrupt(4.0 * kStretch);
      body({at, std::min(at + kStretch, count)});
    }
  });
}

}  // namespace paddle_ext::cpu
