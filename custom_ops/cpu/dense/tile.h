// The matrix microkernel.

#include "cpu/simd/floats.h"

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

// One panel's part in a product. Its rows of `out` and `addend` hold whole vectors.
struct PanelJob {
  LeftRows left;
  const float* panel;
  Matrix out, addend;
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

    if (job.addend.data) {
      const Matrix addend = job.addend.from(row, 0);
#pragma GCC unroll 32
      for (int i = 0; i < kSums; ++i)
        sums[i] += load(addend.row(i / kVectors) + i % kVectors * kWidth);
    }
    job.epilogue.apply(sums);
    const Matrix out = job.out.from(row, 0);
#pragma GCC unroll 32
    for (int i = 0; i < kSums; ++i) store(out.row(i / kVectors) + i % kVectors * kWidth, sums[i]);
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

[[gnu::noinline]] void copy_ragged(Matrix from, Matrix to, Extent extent) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    for (int64_t i = 0; i < extent.columns; i += kWidth) {
      store_some(to.row(row) + i, extent.columns - i,
                 load_some(from.row(row) + i, extent.columns - i));
    }
  }
}

void multiply_panels(const LeftRows& left, const PackedMatrix& right, Range panels,
                     const Result& result) {
  assert(left.count <= PackedMatrix::kMostBlockRows);
  PanelJob job{left, nullptr, {}, {}, Epilogue(result.function), 0, 0};
  for (int64_t index = panels.begin; index < panels.end; ++index) {
    const PackedMatrix::Panel& panel = right.panels()[index];
    const Result part = result.from(0, panel.columns.begin);
    const Extent extent{left.count, panel.columns.size()};
    const int64_t width = panel.vectors * kWidth;
    job.panel = panel.data, job.out = part.out, job.addend = part.addend;
    job.ahead = reinterpret_cast<uintptr_t>(panel.data + (1 + right.depth()) * width);

    // A last panel that ends inside a vector works in a buffer, so no tile needs a second form.
    Lanes buffer[PackedMatrix::kMostBlockRows * kMostVectors];
    const bool is_ragged = extent.columns < width;
    if (is_ragged) job.out = {reinterpret_cast<float*>(buffer), width};
    if (is_ragged && part.addend.data) {
      clear(buffer, left.count * panel.vectors);
      copy_ragged(part.addend, job.addend = job.out, extent);
    }
    with_constant<kMostVectors>(panel.vectors, [&](auto vectors) { multiply_panel<vectors>(job); });
    if (is_ragged) copy_ragged(job.out, part.out, extent);
  }
  if (!Epilogue::takes(result.function)) {
    const int64_t first = right.panels()[panels.begin].columns.begin;
    const Matrix out = result.out.from(0, first);
    apply(result.function, out, out,
          {left.count, right.panels()[panels.end - 1].columns.end - first});
  }
}
