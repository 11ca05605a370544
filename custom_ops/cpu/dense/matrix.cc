#include "cpu/dense/matrix.h"

#include "cpu/elementwise/elementwise.h"
#include "cpu/processor.h"

#define PADDLE_EXT_SIMD_SOURCE "cpu/dense/tile.h"
#include "cpu/simd/for_each_isa.h"

namespace paddle_ext::cpu {

PackedMatrix::PackedMatrix(int64_t depth, int64_t columns, void* memory)
    : isa_(columns <= float_lanes(Isa::kAvx2) ? std::max(active_isa(), Isa::kAvx2) : active_isa()),
      depth_(depth),
      columns_(columns),
      data_(static_cast<float*>(memory)) {
  assert(depth > 0 && columns > 0);
  const int64_t vectors = ceil_div(columns, float_lanes(isa_));
  panel_count_ = PADDLE_EXT_FOR_ISA(isa_, count_panels)(vectors);
  vectors_a_panel_ = vectors / panel_count_, wider_panels_ = vectors % panel_count_;
}

PackedMatrix::PackedMatrix(int64_t depth, int64_t columns) : PackedMatrix(depth, columns, nullptr) {
  owned_ = Bytes(room_for(depth, columns));
  data_ = owned_.as<float>();
}

int64_t PackedMatrix::room_for(int64_t depth, int64_t columns) {
  return (1 + depth) * round_up(columns, float_lanes(Isa::kAvx512)) * sizeof(float);
}

void PackedMatrix::pack(Matrix source, const float* bias) {
  const int lanes = float_lanes(isa_);
  for (int64_t index = 0; index < panel_count_; ++index) {
    const Panel panel = this->panel(index);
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
