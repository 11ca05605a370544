// The microkernel of add_outer_products.

#include "cpu/simd/floats.h"

struct OuterJob {
  const float* const* windows;
  Matrix dz;
  int64_t pixels;
  Lookahead* lookahead;
};

template <int kRows, int kVectors>
[[gnu::noinline]] void add_outer_tile(const OuterJob& job, int64_t first, int64_t column,
                                      Matrix totals) {
  Lanes sums[kRows * kVectors];
#pragma GCC unroll 32
  for (Lanes& sum : sums) sum = Lanes{};
  auto [ahead, ahead_step] =
      job.lookahead ? job.lookahead->take(job.pixels * kRows * kVectors * kWidth, job.pixels)
                    : Lookahead::Stream{reinterpret_cast<uintptr_t>(&job), 0};
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row)
    prefetch(reinterpret_cast<uintptr_t>(totals.row(row) + column));
  const float* right = job.dz.data + column;
  const int64_t step = job.dz.row_step;
  for (const float *const *window = job.windows, *const *const end = window + job.pixels;
       window != end; ++window, right += step) {
    const float* const left = *window + first;
    prefetch<Cache::kL2>(ahead += ahead_step);
#pragma GCC unroll 32
    for (int i = 0; i < kRows * kVectors; ++i)
      sums[i] =
          multiply_add(splat(left[i / kVectors]), load(right + i % kVectors * kWidth), sums[i]);
  }
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) {
    float* const to = totals.row(i / kVectors) + column + i % kVectors * kWidth;
    store(to, load(to) + sums[i]);
  }
}

void add_outer_tiles(const float* const* windows, int64_t first, Matrix dz, int64_t pixels,
                     Matrix totals, Extent extent, Lookahead* lookahead) {
  const OuterJob job{windows, dz, pixels, lookahead};
  const int64_t vectors = ceil_div(extent.columns, kWidth);
  const int64_t panels =
      kVectorRegisters == 32 ? ceil_div(vectors, 3) : std::max<int64_t>(vectors / 2, 1);
  for (int64_t panel = 0; panel < panels; ++panel) {
    const Range own = share({0, vectors}, panel, panels);
    with_constant<3>(own.size(), [&](auto width) {
      constexpr int kTall = kVectorRegisters == 32 || width == 1 ? 8 : width == 2 ? 6 : 4;
      int64_t row = 0;
      const auto run = [&](auto height, int64_t leaving) {
        for (; extent.rows - row >= height && extent.rows - row - height != leaving; row += height)
          add_outer_tile<height, width>(job, first + row, own.begin * kWidth, totals.from(row, 0));
      };
      run(std::integral_constant<int, kTall>{}, kTall == 6 ? 2 : -1);  // 4 + 4 beats 6 + 2
      run(std::integral_constant<int, 4>{}, -1);
      run(std::integral_constant<int, 3>{}, -1);
      run(std::integral_constant<int, 1>{}, -1);
    });
  }
}
