// Picking slices by index, and finding the indices of the largest numbers.
#pragma once

#include <string>

#include "core/error.h"
#include "cpu/strided.h"

namespace paddle_ext::cpu {

struct IndexRules {
  bool is_wide;          // int64, and not int32
  bool counts_from_end;  // whether -1 means the last
  std::string owner;     // for the message
};

struct Slices {
  const char* data;
  int64_t bytes, step;  // of one, and from one to the next
};

// Copies `count` slices end to end. They form an array of `sizes`, and each pick has an index for
// each of its axes. Throws BadArgument for one that is out of range.
void gather(Slices, const Dims& sizes, const IndexRules&, const void* indices, int64_t count,
            char* out);

// Dense rows, each with a 1 at its index. Throws BadArgument for one that is out of range.
void one_hot(const IndexRules&, const void* indices, Extent, float* out);

struct Ranking {
  bool is_least;   // the smallest is the best
  bool skips_nan;  // or else NaN is the largest number
};

// The `count` best columns of each row, the best first. Of equals the earlier wins.
void find_top(Ranking, Matrix x, Extent, int64_t count, int64_t* out);

// The best row of each column, among fewer than 2^31.
void find_best_rows(Ranking, Matrix x, Extent, int64_t* out);

}  // namespace paddle_ext::cpu
