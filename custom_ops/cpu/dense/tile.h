// The matrix microkernel.

#include "cpu/simd/activations.h"

// The sums, a row of the panel and one spread number fill the registers. At least eight sums hide
// the latency of two FMA units, and eight row pointers are all that x86 has registers for.
constexpr int kMostVectors = 3;
constexpr int tile_rows(int vectors) {
  return kVectorRegisters == 32 || vectors == 1 ? 8 : vectors == 2 ? 6 : 4;
}

// With 16 registers, three vectors serve only to avoid a panel of one.
int64_t count_panels(int64_t vectors) {
  return kVectorRegisters == 32 ? ceil_div(vectors, 3) : std::max<int64_t>(vectors / 2, 1);
}

// One panel's part in a product.
struct PanelJob {
  LeftRows left;
  const float* panel;
  Matrix out, addend;
  int64_t last_column;  // where the last vector starts
  Epilogue epilogue;
  // The next panel is fetched a little with each k, since weights often come from memory.
  uintptr_t ahead;
  int64_t ahead_step;
};

template <int kRows, int kVectors>
[[gnu::noinline]] void multiply_tiles(PanelJob& job, int64_t row, int64_t tiles) {
  constexpr int kSums = kRows * kVectors;
  for (; tiles > 0; --tiles, row += kRows) {
    Lanes sums[kSums];
    const float* right = job.panel;
#pragma GCC unroll 32
    for (int i = 0; i < kSums; ++i) sums[i] = load(right + i % kVectors * kWidth);

    const float* left[kRows];
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) left[r] = job.left.rows[row + r];
    uintptr_t ahead = job.ahead;
    const int64_t* segment = job.left.segments;
    do {
      int64_t k = *segment;
      const int64_t end = k + job.left.length;
      do {
        right += kVectors * kWidth;
        prefetch<Cache::kL2>(ahead += job.ahead_step);
#pragma GCC unroll 32
        for (int i = 0; i < kSums; ++i) {
          const Lanes weights = load(right + i % kVectors * kWidth);
          sums[i] = multiply_add(splat(left[i / kVectors][k]), weights, sums[i]);
        }
      } while (++k != end);
    } while (++segment != job.left.segments + job.left.segment_count);
    job.ahead = ahead;

    const auto column = [last = job.last_column](int i) PADDLE_EXT_INLINE_LAMBDA {
      return i % kVectors == kVectors - 1 ? last : i % kVectors * kWidth;
    };
    if (job.addend.data) {
      const Matrix addend = job.addend.from(row, 0);
#pragma GCC unroll 32
      for (int i = 0; i < kSums; ++i) sums[i] += load(addend.row(i / kVectors) + column(i));
    }
    job.epilogue.apply(sums);
    const Matrix out = job.out.from(row, 0);
#pragma GCC unroll 32
    for (int i = 0; i < kSums; ++i) store(out.row(i / kVectors) + column(i), sums[i]);
  }
}

// Tiles of two heights that differ by one, so that none is short.
template <int kVectors>
void multiply_panel(PanelJob& job) {
  const int rows = job.left.count, tiles = (rows + tile_rows(kVectors) - 1) / tile_rows(kVectors);
  const int height = rows / tiles, taller = rows % tiles;
  const auto run = [&](int tile_height, int first_row, int count) {
    with_constant<tile_rows(kVectors)>(tile_height, [&](auto constant) {
      multiply_tiles<constant, kVectors>(job, first_row, count);
    });
  };
  job.ahead_step = (kVectors * kVectorBytes + tiles - 1) / tiles;
  if (taller) run(height + 1, 0, taller);
  run(height, taller * (height + 1), tiles - taller);
}

void multiply_panels(const LeftRows& left, const PackedMatrix& right, Range panels,
                     const Result& result) {
  assert(left.count <= PackedMatrix::kMostBlockRows);
  PanelJob job{left, nullptr, {}, {}, 0, Epilogue(result.function), 0, 0};
  for (int64_t index = panels.begin; index < panels.end; ++index) {
    const PackedMatrix::Panel panel = right.panel(index);
    const Result part = result.from(0, panel.columns.begin);
    const Extent extent{left.count, panel.columns.size()};
    const int64_t width = panel.vectors * kWidth;
    job.panel = panel.data, job.out = part.out, job.addend = part.addend;
    job.ahead = reinterpret_cast<uintptr_t>(panel.data + (1 + right.depth()) * width);

    job.last_column = std::max<int64_t>(extent.columns - kWidth, 0);

    // A result narrower than a vector goes through a buffer, so that no tile needs a second form.
    Lanes buffer[PackedMatrix::kMostBlockRows];
    const bool is_narrow = extent.columns < kWidth;
    if (is_narrow) job.out = {reinterpret_cast<float*>(buffer), kWidth};
    if (is_narrow && part.addend.data) {
      for (int64_t r = 0; r < left.count; ++r)
        buffer[r] = load_first(part.addend.row(r), extent.columns);
      job.addend = job.out;
    }
    with_constant<kMostVectors>(panel.vectors, [&](auto vectors) { multiply_panel<vectors>(job); });
    for (int64_t r = 0; is_narrow && r < left.count; ++r)
      store_first(part.out.row(r), extent.columns, buffer[r]);
  }
  if (!Epilogue::takes(result.function)) {
    const int64_t first = right.panel(panels.begin).columns.begin;
    const Matrix out = result.out.from(0, first);
    apply(result.function, out, out, {left.count, right.panel(panels.end - 1).columns.end - first});
  }
}
