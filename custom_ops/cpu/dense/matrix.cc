#include "cpu/dense/matrix.h"

#include "cpu/elementwise/elementwise.h"
#include "cpu/processor.h"

#define PADDLE_EXT_SIMD_SOURCE "cpu/dense/tile.h"
#include "cpu/simd/for_each_isa.h"

namespace paddle_ext::cpu {

PackedMatrix::PackedMatrix(int64_t depth, int64_t columns)
    : isa_(columns <= float_lanes(Isa::kAvx2) ? std::max(active_isa(), Isa::kAvx2) : active_isa()),
      depth_(depth),
      data_((1 + depth) * round_up(columns, float_lanes(isa_))) {
  assert(depth > 0 && columns > 0);
  const int lanes = float_lanes(isa_);
  const int64_t vectors = ceil_div(columns, lanes);
  const int64_t count = PADDLE_EXT_FOR_ISA(isa_, count_panels)(vectors);
  for (int64_t index = 0; index < count; ++index) {
    const Range part = share({0, vectors}, index, count);
    panels_.push_back({{part.begin * lanes, std::min(part.end * lanes, columns)},
                       int(part.size()),
                       data_.data() + part.begin * lanes * (1 + depth)});
  }
}

void PackedMatrix::pack(Matrix source, const float* bias) {
  const int lanes = float_lanes(isa_);
  for (const Panel& panel : panels_) {
    const int64_t width = panel.vectors * lanes, used = panel.columns.size();
    std::fill_n(panel.data, used < lanes ? (1 + depth_) * width : width, 0.f);
    const auto place = [&](int64_t first, int64_t count, float* to) {
      if (bias) std::copy_n(bias + first, count, to);
      copy(source.from(0, first), {to + width, width}, {depth_, count});
    };
    const bool overlaps = used > lanes && used < width;
    place(panel.columns.begin, overlaps ? width - lanes : used, panel.data);
    if (overlaps) place(panel.columns.end - lanes, lanes, panel.data + width - lanes);
  }
}

int64_t PackedMatrix::block_rows() const {
  constexpr int64_t kWholeTiles = 24;  // a multiple of every tile's rows
  if (bytes() <= cache_bytes() / 4) return 2 * kWholeTiles;
  const int64_t fitting = cache_bytes() / 2 / (depth_ * sizeof(float));
  return std::clamp(fitting / kWholeTiles * kWholeTiles, 4 * kWholeTiles, kMostBlockRows);
}

void multiply(const LeftRows& left, const PackedMatrix& right, Range panels, const Result& result) {
  assert(left.count > 0 && left.segment_count * left.length == right.depth());
  assert(result.out.column_step == 1 && result.addend.column_step == 1);
  PADDLE_EXT_FOR_ISA(right.isa(), multiply_panels)(left, right, panels, result);
}

void multiply(Matrix left, int64_t rows, const PackedMatrix& right, Range panels,
              const Result& result) {
  assert(left.column_step == 1);
  constexpr int64_t kOneSegment = 0;
  const float* pointers[PackedMatrix::kMostBlockRows];
  for_each_block({0, rows}, right.block_rows(), [&](Range block) {
    for (int64_t i = 0; i < block.size(); ++i) pointers[i] = left.row(block.begin + i);
    multiply({pointers, block.size(), &kOneSegment, 1, right.depth()}, right, panels,
             result.from(block.begin, 0));
  });
}

}  // namespace paddle_ext::cpu
