#include "cpu/logic/indexing.h"

#include <cstring>
#include <limits>

#include "cpu/scratch.h"
#include "cpu/threads.h"

#define PADDLE_EXT_SIMD_SOURCE "cpu/logic/ranks_simd.h"
#include "cpu/simd/for_each_isa.h"

namespace paddle_ext::cpu {
namespace {

[[noreturn]] void refuse(const IndexRules& rules, int64_t size, int64_t index) {
  throw BadArgument(message(rules.owner, ": an index must lie in [",
                            rules.counts_from_end ? -size : 0, ", ", size, "), got ", index));
}

// With kBytes, the size of a slice is known, and copying it is one instruction.
template <class Index, int64_t kBytes>
void gather_sized(Slices x, const Dims& sizes, const IndexRules& rules, const Index* indices,
                  int64_t count, char* out) {
  const int64_t bytes = kBytes ? kBytes : x.bytes, depth = sizes.size();
  const int64_t* const extents = sizes.data();
  const bool counts_from_end = rules.counts_from_end;
  for (int64_t pick = 0; pick < count; ++pick, indices += depth, out += bytes) {
    int64_t place = 0;
    for (int64_t axis = 0; axis < depth; ++axis) {
      const int64_t size = extents[axis], given = indices[axis];
      const int64_t index = given + (given < 0 && counts_from_end ? size : 0);
      if (uint64_t(index) >= uint64_t(size)) refuse(rules, size, given);
      place = place * size + index;
    }
    std::memcpy(out, x.data + place * x.step, bytes);
  }
}

template <class Index>
void gather_by(Slices x, const Dims& sizes, const IndexRules& rules, const void* indices,
               int64_t count, char* out) {
  const auto kernel = x.bytes == 4   ? gather_sized<Index, 4>
                      : x.bytes == 8 ? gather_sized<Index, 8>
                                     : gather_sized<Index, 0>;
  kernel(x, sizes, rules, static_cast<const Index*>(indices), count, out);
}

struct Candidate {
  int32_t rank;
  int64_t column;
};

// Leaves, in their order, candidates that include the `count` best. Returns how many.
int64_t shortlist(const int32_t* ranks, int64_t length, int64_t count, Candidate* candidates) {
  // The row is dealt into lanes, and each lane finds its best. At least `count` numbers are as good
  // as the `count`th best of those, so any number that is worse can be dropped.
  int32_t bar = std::numeric_limits<int32_t>::max();
  if (length >= 4 * count) {
    const int64_t lanes = std::max<int64_t>(2 * count, std::min<int64_t>(length, 32));
    const Scratch<int32_t> least(lanes);
    std::copy_n(ranks, lanes, least.data());
    for (int64_t first = lanes; first < length; first += lanes) {
      for (int64_t i = 0, own = std::min(lanes, length - first); i < own; ++i)
        least[i] = std::min(least[i], ranks[first + i]);
    }
    std::nth_element(least.data(), least.data() + count - 1, least.data() + lanes);
    bar = least[count - 1];
  }
  int64_t kept = 0;
  for (int64_t i = 0; i < length; ++i) {
    candidates[kept] = {ranks[i], i};
    kept += ranks[i] <= bar;
  }
  return kept;
}

// Equals keep their order. Comparisons would mispredict half of their branches, so many go by
// radix.
void sort_by_rank(Candidate* candidates, int64_t count) {
  if (count <= 64) {
    return std::sort(candidates, candidates + count, [](const Candidate& a, const Candidate& b) {
      return a.rank != b.rank ? a.rank < b.rank : a.column < b.column;
    });
  }
  const Scratch<Candidate> spare(count);
  Candidate *from = candidates, *to = spare.data();
  for (int shift = 0; shift < 32; shift += 8, std::swap(from, to)) {
    const auto digit = [shift](const Candidate& c) {
      return (uint32_t(c.rank) ^ 1u << 31) >> shift & 255;
    };
    int64_t starts[257] = {};
    for (int64_t i = 0; i < count; ++i) ++starts[digit(from[i]) + 1];
    for (int i = 1; i < 256; ++i) starts[i] += starts[i - 1];
    for (int64_t i = 0; i < count; ++i) to[starts[digit(from[i])]++] = from[i];
  }
}

}  // namespace

void gather(Slices x, const Dims& sizes, const IndexRules& rules, const void* indices,
            int64_t count, char* out) {
  rules.is_wide ? gather_by<int64_t>(x, sizes, rules, indices, count, out)
                : gather_by<int32_t>(x, sizes, rules, indices, count, out);
}

void one_hot(const IndexRules& rules, const void* indices, Extent extent, float* out) {
  std::fill_n(out, extent.rows * extent.columns, 0.f);
  for (int64_t row = 0; row < extent.rows; ++row) {
    const int64_t index = rules.is_wide ? static_cast<const int64_t*>(indices)[row]
                                        : static_cast<const int32_t*>(indices)[row];
    if (uint64_t(index) >= uint64_t(extent.columns)) refuse(rules, extent.columns, index);
    out[row * extent.columns + index] = 1;
  }
}

void find_top(Ranking ranking, Matrix x, Extent extent, int64_t count, int64_t* out) {
  if (count == 1) return PADDLE_EXT_FOR_ACTIVE_ISA(best_across)(ranking, x, extent, out);
  const int64_t length = extent.columns;
  const Scratch<int32_t> ranks(length);
  const Scratch<Candidate> candidates(length);
  for (int64_t row = 0; row < extent.rows; ++row, out += count) {
    poll_interrupt(8.0 * length);
    PADDLE_EXT_FOR_ACTIVE_ISA(rank_row)(ranking, x.row(row), length, ranks.data());
    sort_by_rank(candidates.data(), shortlist(ranks.data(), length, count, candidates.data()));
    for (int64_t i = 0; i < count; ++i) out[i] = candidates[i].column;
  }
}

void find_best_rows(Ranking ranking, Matrix x, Extent extent, int64_t* out) {
  PADDLE_EXT_FOR_ACTIVE_ISA(best_down)(ranking, x, extent, out);
}

}  // namespace paddle_ext::cpu
