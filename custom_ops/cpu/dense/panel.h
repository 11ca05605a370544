// What the microkernels of every type share: the walk over panels, and the end of a tile.

#include "cpu/simd/activations.h"

constexpr int kMostVectors = 3;

// One panel's part in a product.
struct PanelJob {
  const float* panel;
  Matrix out, addend;
  int64_t last_column;  // where the last vector starts
  Epilogue epilogue;
  // The next panel is fetched a little with each k, since weights often come from memory.
  uintptr_t ahead;
  int64_t ahead_step;
};

template <int kVectors, class Sums>
PADDLE_EXT_INLINE void finish_tile(const PanelJob& job, int64_t row, Sums& sums) {
  constexpr int kSums = sizeof sums / sizeof(Lanes);  // std::extent gives 0 for Lanes[1] in g++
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

// Calls kernel(job, the panel's vectors as a constant) for each.
template <class Kernel>
void for_each_panel(int64_t rows, const PackedMatrix& right, Range panels, const Result& result,
                    const Kernel& kernel) {
  assert(rows <= PackedMatrix::kMostBlockRows);
  PanelJob job{nullptr, {}, {}, 0, Epilogue(result.function), 0, 0};
  for (int64_t index = panels.begin; index < panels.end; ++index) {
    const PackedMatrix::Panel panel = right.panel(index);
    const Result part = result.from(0, panel.columns.begin);
    const int64_t columns = panel.columns.size(), width = panel.vectors * kWidth;
    job.panel = panel.data, job.out = part.out, job.addend = part.addend;
    job.ahead = reinterpret_cast<uintptr_t>(panel.data + right.panel_rows() * width);
    job.last_column = std::max<int64_t>(columns - kWidth, 0);

    // A result narrower than a vector goes through a buffer, so that no tile needs a second form.
    Lanes buffer[PackedMatrix::kMostBlockRows];
    const bool is_narrow = columns < kWidth;
    if (is_narrow) job.out = {reinterpret_cast<float*>(buffer), kWidth};
    if (is_narrow && part.addend.data) {
      for (int64_t r = 0; r < rows; ++r) buffer[r] = load_first(part.addend.row(r), columns);
      job.addend = job.out;
    }
    with_constant<kMostVectors>(panel.vectors, [&](auto vectors) { kernel(job, vectors); });
    for (int64_t r = 0; is_narrow && r < rows; ++r)
      store_first(part.out.row(r), columns, buffer[r]);
  }
  if (!Epilogue::takes(result.function)) {
    const int64_t first = right.panel(panels.begin).columns.begin;
    const Matrix out = result.out.from(0, first);
    apply(result.function, out, out, {rows, right.panel(panels.end - 1).columns.end - first});
  }
}
