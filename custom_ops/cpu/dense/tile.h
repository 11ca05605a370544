// The float32 GEMM microkernel.

#include "cpu/dense/panel.h"

// The sums, a row of the panel and one spread number fill the registers. At least eight sums hide
// the latency of two FMA units, and eight row pointers are all that x86 has registers for.
constexpr int tile_rows(int vectors) {
  return kVectorRegisters == 32 || vectors == 1 ? 8 : vectors == 2 ? 6 : 4;
}

// With 16 registers, three vectors serve only to avoid a panel of one.
int64_t count_panels(int64_t vectors) {
  return kVectorRegisters == 32 ? ceil_div(vectors, 3) : std::max<int64_t>(vectors / 2, 1);
}

template <int kRows, int kVectors>
[[gnu::noinline]] void multiply_tiles(const LeftRows& rows, PanelJob& job, int64_t row,
                                      int64_t tiles) {
  constexpr int kSums = kRows * kVectors;
  for (; tiles > 0; --tiles, row += kRows) {
    Lanes sums[kSums];
    const float* right = job.panel;
#pragma GCC unroll 32
    for (int i = 0; i < kSums; ++i) sums[i] = load(right + i % kVectors * kWidth);

    const float* left[kRows];
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) left[r] = rows.rows[row + r];
    uintptr_t ahead = job.ahead;
    const int64_t* segment = rows.segments;
    do {
      int64_t k = *segment;
      const int64_t end = k + rows.length;
      do {
        right += kVectors * kWidth;
        prefetch<Cache::kL2>(ahead += job.ahead_step);
#pragma GCC unroll 32
        for (int i = 0; i < kSums; ++i) {
          const Lanes weights = load(right + i % kVectors * kWidth);
          sums[i] = multiply_add(splat(left[i / kVectors][k]), weights, sums[i]);
        }
      } while (++k != end);
    } while (++segment != rows.segments + rows.segment_count);
    job.ahead = ahead;
    finish_tile<kVectors>(job, row, sums);
  }
}

// Tiles of two heights that differ by one, so that none is short.
template <int kVectors>
void multiply_panel(const LeftRows& left, PanelJob& job, Lookahead* lookahead) {
  const int rows = left.count, tiles = (rows + tile_rows(kVectors) - 1) / tile_rows(kVectors);
  const int height = rows / tiles, taller = rows % tiles;
  const auto run = [&](int tile_height, int first_row, int count) {
    with_constant<tile_rows(kVectors)>(tile_height, [&](auto constant) {
      multiply_tiles<constant, kVectors>(left, job, first_row, count);
    });
  };
  job.ahead_step = (kVectors * kVectorBytes + tiles - 1) / tiles;
  if (const int64_t depth = left.segment_count * left.length; lookahead) {
    const auto [at, step] = lookahead->take(rows * depth * kVectors * kWidth, tiles * depth);
    job.ahead = at, job.ahead_step = step;
  }
  if (taller) run(height + 1, 0, taller);
  run(height, taller * (height + 1), tiles - taller);
}

void multiply_floats(const LeftRows& left, const PackedMatrix& right, Range panels,
                     const Result& result) {
  Lookahead* const lookahead =
      result.lookahead && right.stays_in_cache() ? result.lookahead : nullptr;
  for_each_panel(left.count, right, panels, result, [&](PanelJob& job, auto vectors) {
    multiply_panel<vectors>(left, job, lookahead);
  });
}
