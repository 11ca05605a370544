// The microkernels of nchw_gemm.h for weights that stay in cache. Such a layer does few sums for
// each number that it moves, and a number's neighbours in the sum lie a whole plane away. So these
// fetch what comes next, a little with each tile, and never pack more than one panel.

#include "cpu/simd/floats.h"

constexpr int kPanelVectors = kVectorRegisters == 32 ? 3 : 2, kPanel = kPanelVectors * kWidth;
constexpr int kTileRows = kVectorRegisters == 32 ? 8 : 6;
constexpr int kLineFloats = 16;

// Asks for `count` numbers in each of some rows, which may lie outside the matrix.
PADDLE_EXT_INLINE void fetch_rows(Matrix matrix, Range rows, int64_t column, int count) {
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const auto first = reinterpret_cast<uintptr_t>(matrix.row(row)) + column * sizeof(float);
    for (int i = 0; i < count; i += kLineFloats) prefetch<Cache::kL2>(first + i * sizeof(float));
  }
}

template <int kRows>
PADDLE_EXT_INLINE void multiply_tile(const ThinProduct& job, const float* panel, int64_t row,
                                     int64_t column) {
  constexpr int kSums = kRows * kPanelVectors;
  Lanes sums[kSums];
  const float* left[kRows];
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) left[r] = job.left.row(row + r);
#pragma GCC unroll 32
  for (int i = 0; i < kSums; ++i) sums[i] = splat(job.bias ? job.bias[row + i / kPanelVectors] : 0);
  int64_t k = 0;
  do {
#pragma GCC unroll 32
    for (int i = 0; i < kSums; ++i) {
      sums[i] = multiply_add(splat(left[i / kPanelVectors][k]),
                             load(panel + i % kPanelVectors * kWidth), sums[i]);
    }
    panel += kPanel;
  } while (++k != job.depth);
  const Matrix out = job.out.from(row, column);
#pragma GCC unroll 32
  for (int i = 0; i < kSums; ++i)
    store(out.row(i / kPanelVectors) + i % kPanelVectors * kWidth, sums[i]);
}

// It needs at least kPanel pixels. A last panel that they do not fill steps back.
void multiply_thin(const ThinProduct job) {
  constexpr int64_t kAhead = 3 * kPanel;
  const Scratch<float> panel(job.depth * kPanel);
  const int64_t tiles = ceil_div(job.rows, kTileRows), height = job.rows / tiles;
  const int64_t taller = job.rows % tiles, fetched = ceil_div(job.depth, tiles);
  for (int64_t next = 0; next < job.pixels; next += kPanel) {
    const int64_t column = std::min(next, job.pixels - kPanel);
    for (int64_t k = 0; k < job.depth; ++k) {
      for (int i = 0; i < kPanel; i += kWidth)
        store(&panel[k * kPanel + i], load(job.from.row(k) + column + i));
    }
    // Past the end of the rows lies the start of the next block's.
    const bool wraps = next + kAhead >= job.pixels;
    const int64_t ahead = next + kAhead - (wraps ? job.pixels : 0);
    const Matrix from = wraps ? job.next_from : job.from, out = wraps ? job.next_out : job.out;
    for (int64_t tile = 0, row = 0; tile < tiles; ++tile) {
      const int rows = height + (tile < taller);
      fetch_rows(from, {tile * fetched, std::min((tile + 1) * fetched, job.depth)}, ahead, kPanel);
      fetch_rows(out, {row, row + rows}, ahead, kPanel);
      with_constant<kTileRows>(rows, [&](auto constant) PADDLE_EXT_INLINE_LAMBDA {
        multiply_tile<constant>(job, panel.data(), row, column);
      });
      row += rows;
    }
  }
}

// A weight gradient is a dot product of two planes, so here the lanes hold pixels of one sum.
constexpr int kDotRows = kVectorRegisters == 32 ? 6 : 4,
              kDotColumns = kVectorRegisters == 32 ? 4 : 3;

PADDLE_EXT_INLINE Lanes load_held(const float* from, int64_t count) {
  return count >= kWidth ? load_once(from) : load_some(from, count);
}

// Rows past the end of a matrix repeat its last, and their sums are dropped.
PADDLE_EXT_INLINE void add_dot_tile(const PlaneDots& job, int64_t row, int64_t column,
                                    const float* fetched) {
  const float *tall[kDotRows], *wide[kDotColumns];
  for (int r = 0; r < kDotRows; ++r) tall[r] = job.tall.row(std::min(row + r, job.extent.rows - 1));
  for (int c = 0; c < kDotColumns; ++c)
    wide[c] = job.wide.row(std::min(column + c, job.extent.columns - 1));
  Lanes sums[kDotRows * kDotColumns];
#pragma GCC unroll 32
  for (Lanes& sum : sums) sum = Lanes{};
  const auto add = [&](int64_t at, int64_t count) PADDLE_EXT_INLINE_LAMBDA {
    Lanes across[kDotColumns];
#pragma GCC unroll 4
    for (int c = 0; c < kDotColumns; ++c) across[c] = load_held(wide[c] + at, count);
#pragma GCC unroll 8
    for (int r = 0; r < kDotRows; ++r) {
      const Lanes down = load_held(tall[r] + at, count);
#pragma GCC unroll 4
      for (int c = 0; c < kDotColumns; ++c)
        sums[r * kDotColumns + c] = multiply_add(down, across[c], sums[r * kDotColumns + c]);
    }
  };
  int64_t at = 0;
  for (; at + kWidth <= job.pixels; at += kWidth) {
    prefetch<Cache::kL2>(reinterpret_cast<uintptr_t>(fetched) + at * sizeof(float));
    add(at, kWidth);
  }
  if (at < job.pixels) add(at, (job.pixels - at) % kWidth);
#pragma GCC unroll 32
  for (int i = 0; i < kDotRows * kDotColumns; ++i) {
    const int64_t r = row + i / kDotColumns, c = column + i % kDotColumns;
    if (r < job.extent.rows && c < job.extent.columns)
      job.totals.at(r, c) += sum_of_lanes<float>(sums[i]);
  }
}

void add_plane_dots(const PlaneDots job) {
  const int64_t tiles = ceil_div(job.extent.columns, kDotColumns);
  int64_t wide_row = 0;
  for (int64_t row = 0; row < job.extent.rows; row += kDotRows) {
    for (int64_t tile = 0; tile < tiles; ++tile) {
      // The first tiles each fetch one of the next rows, and the others one of the next block's.
      const int64_t next = row + kDotRows + tile;
      const float* const fetched =
          tile >= kDotRows         ? job.next_wide.row(std::min(wide_row++, job.extent.columns - 1))
          : next < job.extent.rows ? job.tall.row(next)
                                   : job.next_tall.row(std::min(tile, job.extent.rows - 1));
      add_dot_tile(job, row, tile * kDotColumns, fetched);
    }
  }
}
