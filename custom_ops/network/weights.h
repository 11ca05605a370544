// The vector that holds a graph's constants. Its first line is a digest of the rest.
#pragma once

#include <array>
#include <cstdint>

#include "core/callback.h"
#include "core/mapping.h"
#include "core/range.h"

namespace paddle_ext::network {

struct Weights {
  static constexpr int64_t kDigestSize = 16;
  using Digest = std::array<uint32_t, kDigestSize + 1>;

  const float* data;
  int64_t count;
  const Mapping* mapping = nullptr;  // that holds them, if they come from an exported file

  // Calls body on each stretch of a part, and evicts it, so that a file is never all in memory.
  void read(Range part, Callback<void(Range)> body) const;

  // The bits of the first line, and the count: enough to tell two sets apart.
  Digest digest() const;
  // Throws BadArgument unless the rest matches it. Paddle reads a truncated file as zeros.
  void verify(int format_version) const;
};

}  // namespace paddle_ext::network
