#include "cpu/dense/gemm.h"

#include "cpu/dense/integers.h"
#include "cpu/elementwise/elementwise.h"
#include "cpu/processor.h"

#define PADDLE_EXT_SIMD_SOURCE "cpu/dense/tile.h"
#include "cpu/simd/for_each_isa.h"

namespace paddle_ext::cpu {
namespace {

Precision type_for(int64_t depth, int64_t columns, Precision narrowest) {
  const int features = active_set().features;
  if (!gains_from_integers(depth, columns) || depth > kMostIntegerDepth) return Precision::kFloat32;
  if (narrowest == Precision::kInt8 && context().diagnostics.insists_on_int8) return narrowest;
  return std::min(narrowest, features & kVnni    ? Precision::kInt8
                             : features & kPairs ? Precision::kInt16
                                                 : Precision::kFloat32);
}

// int16 has bits to spare, so only a channel that is far louder than most is worth balancing.
bool needs_gains(Precision type, const float* gains, int64_t depth) {
  constexpr float kBearableSpread = 5;
  if (!gains || type == Precision::kFloat32) return false;
  const float bound = kBearableSpread * *std::min_element(gains, gains + depth);
  return type == Precision::kInt8 ||
         2 * std::count_if(gains, gains + depth, [=](float gain) { return gain > bound; }) >= depth;
}

}  // namespace

PackedMatrix::PackedMatrix(int64_t depth, int64_t columns, Precision narrowest, void* memory)
    : isa_(columns <= float_lanes(Isa::kAvx2) ? std::max(active_isa(), Isa::kAvx2) : active_isa()),
      type_(type_for(depth, columns, narrowest)),
      uses_vnni_(active_set().features & kVnni),
      depth_(depth),
      columns_(columns),
      panel_rows_(type_ == Precision::kFloat32 ? 1 + depth : kFirstWords + words_in(depth, type_)),
      data_(static_cast<float*>(memory)) {
  if (type_ == Precision::kInt8 && !uses_vnni_) isa_ = Isa::kBaseline;
  assert(depth > 0 && columns > 0);
  const int64_t vectors = ceil_div(columns, float_lanes(isa_));
  panel_count_ = PADDLE_EXT_FOR_ISA(isa_, count_panels)(vectors);
  vectors_a_panel_ = vectors / panel_count_, wider_panels_ = vectors % panel_count_;
}

PackedMatrix::PackedMatrix(int64_t depth, int64_t columns, Precision narrowest)
    : PackedMatrix(depth, columns, narrowest, nullptr) {
  owned_ = Bytes(room_for(panel_rows_ - 1, columns));
  data_ = owned_.as<float>();
}

int64_t PackedMatrix::room_for(int64_t depth, int64_t columns) {
  return (1 + depth) * round_up(columns, float_lanes(Isa::kAvx512)) * sizeof(float);
}

void PackedMatrix::lay_out_floats(const Panel& panel, Matrix source, const float* bias,
                                  float* start) const {
  const int lanes = float_lanes(isa_);
  const int64_t width = panel.vectors * lanes, used = panel.columns.size();
  std::fill_n(start, used < lanes ? (1 + depth_) * width : width, 0.f);
  const auto place = [&](int64_t first, int64_t count, float* to) {
    if (bias) std::copy_n(bias + first, count, to);
    copy(source.from(0, first), {to + width, width}, {depth_, count});
  };
  const bool overlaps = used > lanes && used < width;
  place(panel.columns.begin, overlaps ? width - lanes : used, start);
  if (overlaps) place(panel.columns.end - lanes, lanes, start + width - lanes);
}

void PackedMatrix::pack(Matrix source, const float* bias, const float* gains, const float* means) {
  const bool is_float = type_ == Precision::kFloat32;
  if (needs_gains(type_, gains, depth_)) {
    gains_ = Bytes(depth_ * sizeof(float));
    std::copy_n(gains, depth_, gains_.as<float>());
  }
  const Scratch<float> floats(is_float ? 0 : (1 + depth_) * panel(0).vectors * float_lanes(isa_));
  for (int64_t index = 0; index < panel_count_; ++index) {
    const Panel panel = this->panel(index);
    lay_out_floats(panel, source, bias, is_float ? panel.data : floats.data());
    if (!is_float) round_panel(*this, panel, floats.data(), means);
  }
}

bool PackedMatrix::stays_in_cache() const { return bytes() <= cache_bytes() / 4; }

int64_t PackedMatrix::block_rows() const {
  constexpr int64_t kWholeTiles = 24;  // a multiple of every tile's rows
  if (stays_in_cache()) return 2 * kWholeTiles;
  const int64_t fitting = cache_bytes() / 2 / (panel_rows_ * sizeof(float));
  return std::clamp(fitting / kWholeTiles * kWholeTiles, 4 * kWholeTiles, kMostBlockRows);
}

void multiply(const LeftRows& left, const PackedMatrix& right, Range panels, const Result& result) {
  assert(left.count > 0 && left.segment_count * left.length == right.depth());
  assert(result.out.column_step == 1 && result.addend.column_step == 1);
  // Polling would slow the smallest GEMMs, of which Winograd's method makes many.
  constexpr int64_t kLeastCountedWeights = 64 * 64;
  if (const int64_t weights = right.depth() * right.columns(); weights >= kLeastCountedWeights)
    poll_interrupt(double(left.count) * weights * panels.size() / right.all_panels().size());
  if (right.type() != Precision::kFloat32) return multiply_integers(left, right, panels, result);
  PADDLE_EXT_FOR_ISA(right.isa(), multiply_floats)(left, right, panels, result);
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
