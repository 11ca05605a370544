// Ranks are integers in the order of a Ranking, the best least. They compare faster than floats.
// The compiler vectorises these loops.

struct RankOf {
  static constexpr int32_t kInfinity = 0x7f800000;
  int32_t flip, nan_rank;

  // A NaN that is skipped ties with the worst number, so that a row with no other gives 0.
  explicit RankOf(Ranking ranking)
      : flip(ranking.is_least ? 0 : -1),
        nan_rank(ranking.skips_nan  ? kInfinity
                 : ranking.is_least ? kInfinity + 1
                                    : -kInfinity - 1) {}

  PADDLE_EXT_INLINE int32_t operator()(const float* x) const {
    int32_t bits;
    __builtin_memcpy(&bits, x, sizeof bits);
    const int32_t size = bits & 0x7fffffff, negates = (bits >> 31) ^ flip;
    return size > kInfinity ? nan_rank : (size ^ negates) - negates;
  }
};

void rank_row(Ranking ranking, const float* x, int64_t length, int32_t* ranks) {
  const RankOf rank_of(ranking);
  for (int64_t i = 0; i < length; ++i) ranks[i] = rank_of(x + i);
}

void best_across(Ranking ranking, Matrix x, Extent extent, int64_t* out) {
  constexpr int64_t kStretch = 256;
  const RankOf rank_of(ranking);
  for (int64_t row = 0; row < extent.rows; ++row) {
    const float *const numbers = x.row(row), *best = numbers;
    int32_t least = std::numeric_limits<int32_t>::max();
    for (int64_t first = 0; first < extent.columns; first += kStretch) {
      const int64_t end = first + kStretch < extent.columns ? first + kStretch : extent.columns;
      int32_t own = least;
      for (int64_t i = first; i < end; ++i)
        own = rank_of(numbers + i) < own ? rank_of(numbers + i) : own;
      if (own < least) least = own, best = numbers + first;
    }
    while (rank_of(best) != least) ++best;
    out[row] = best - numbers;
  }
}

void best_down(Ranking ranking, Matrix x, Extent extent, int64_t* out) {
  constexpr int64_t kStretch = 1024;
  const RankOf rank_of(ranking);
  for (int64_t first = 0; first < extent.columns; first += kStretch) {
    const int64_t count = first + kStretch < extent.columns ? kStretch : extent.columns - first;
    int32_t least[kStretch], best[kStretch];
    for (int64_t i = 0; i < count; ++i) least[i] = rank_of(x.data + first + i), best[i] = 0;
    for (int32_t row = 1; row < extent.rows; ++row) {
      const float* const numbers = x.row(row) + first;
      for (int64_t i = 0; i < count; ++i) {
        const int32_t rank = rank_of(numbers + i), wins = -(rank < least[i]);
        best[i] ^= (best[i] ^ row) & wins, least[i] ^= (least[i] ^ rank) & wins;
      }
    }
    for (int64_t i = 0; i < count; ++i) out[first + i] = best[i];
  }
}
