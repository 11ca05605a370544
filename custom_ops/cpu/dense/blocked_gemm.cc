#include "cpu/dense/blocked_gemm.h"

#include "cpu/dense/gemm.h"
#include "cpu/elementwise/elementwise.h"
#include "cpu/threads.h"

namespace paddle_ext::cpu {
namespace {

constexpr int64_t kGrain = 48;  // whole tiles, down or across
constexpr int64_t kMostRows = 96, kMostDepth = 768, kMostColumns = 768;

void multiply_piece(const Product& p, Range rows, Range depth, Range columns, Matrix out,
                    bool adds) {
  ScratchMatrix right(depth.size(), columns.size());
  right.pack(p.right.from(depth.begin, columns.begin),
             p.bias && depth.begin == 0 ? p.bias + columns.begin : nullptr);
  for_each_block(rows, kMostRows, [&](Range some) {
    poll_interrupt(double(some.size()) * depth.size() * columns.size());
    Matrix left = p.left.from(some.begin, depth.begin);
    const int64_t step = pixel_step_for(depth.size());
    const Scratch<float> turned(left.column_step == 1 ? 0 : some.size() * step);
    if (left.column_step != 1) {
      const Matrix given = std::exchange(left, {turned.data(), step});
      copy(given, left, {some.size(), depth.size()});
    }
    const Matrix to = out.from(some.begin, columns.begin);
    multiply(left, some.size(), right, right.all_panels(), {to, adds ? to : Matrix{}, {}});
  });
}

}  // namespace

void blocked_gemm(const Product& p, Matrix out, bool adds_to_out) {
  const auto span = [](Range grains, int64_t size) {
    return Range{grains.begin * kGrain, std::min(grains.end * kGrain, size)};
  };
  // Threads share out the longer side, and each reads all of the other.
  const bool by_columns = p.columns >= p.rows;
  const Range across{0, ceil_div(p.columns, kGrain)}, down{0, ceil_div(p.rows, kGrain)};
  const int64_t items = (by_columns ? across : down).size();
  in_parallel(items, double(p.rows) * p.depth * p.columns, [&](Range own) {
    const Range rows = span(by_columns ? down : own, p.rows);
    for_each_block(by_columns ? own : across, kMostColumns / kGrain, [&](Range grains) {
      for_each_block({0, p.depth}, kMostDepth, [&](Range depth) {
        multiply_piece(p, rows, depth, span(grains, p.columns), out,
                       adds_to_out || depth.begin > 0);
      });
    });
  });
}

}  // namespace paddle_ext::cpu
