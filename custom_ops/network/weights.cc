#include "network/weights.h"

#include <cstring>

#include "core/digests.h"
#include "core/error.h"

namespace paddle_ext::network {

Weights::Digest Weights::digest() const {
  Digest bits{uint32_t(count)};
  if (count > 0) std::memcpy(&bits[1], data, std::min(count, kDigestSize) * sizeof(float));
  return bits;
}

void Weights::read(Range part, Callback<void(Range)> body) const {
  for_each_block(part, 1 << 20, [&](Range stretch) {
    body(stretch);
    if (mapping) mapping->evict(data + stretch.begin, data + stretch.end);
  });
}

// Each number of the digest holds 16 bits, the low byte first.
void Weights::verify(int format_version) const {
  const auto matches = [&](int64_t first, const auto& digest) {
    uint16_t parts[sizeof digest / 2];
    std::memcpy(parts, &digest, sizeof digest);
    return std::equal(std::begin(parts), std::end(parts), data + first);
  };
  const auto is_whole = [&] {
    const float* const rest = data + kDigestSize;
    const int64_t size = count - kDigestSize;
    if (format_version > 1) {
      uint64_t sum = 0;
      read({kDigestSize, count}, [&](Range stretch) {
        sum += weighted_sum(rest, {stretch.begin - kDigestSize, stretch.end - kDigestSize});
      });
      return matches(kDigestSize - 4, sum);
    }
    Sha256 hash;  // of the vector while its first line was still zeros
    const float zeros[kDigestSize] = {};
    hash.add_blocks(zeros, 1);
    hash.add_blocks(rest, size / kDigestSize);
    return matches(0, hash.finish());
  };
  require(count >= kDigestSize && count % kDigestSize == 0 && is_whole(),
          "the model's weights do not match their digest: its ", mapping ? "" : ".pdiparams ",
          "file is truncated or damaged; copy the file again, or ", mapping ? "export" : "optimize",
          " the model again");
}

}  // namespace paddle_ext::network
