#include "cpu/depthwise/packed.h"

#include "cpu/elementwise/elementwise.h"

#define PADDLE_EXT_SIMD_SOURCE "cpu/depthwise/packed_row.h"
#include "cpu/simd/for_each_isa.h"

namespace paddle_ext::cpu {
namespace {

Isa isa_for(int64_t channels) {
  Isa isa = active_isa();
  while (float_lanes(isa) > channels) isa = Isa(int(isa) + 1);
  return isa;
}

}  // namespace

PackedDepthwise::PackedDepthwise(const Filters& f)
    : Convolution(f),
      isa_(isa_for(f.outputs)),
      channels_(f.outputs),
      filters_((1 + f.taps()) * round_up(channels_, float_lanes(isa_)) * sizeof(float)) {
  const int lanes = float_lanes(isa_);
  float* to = filters_.as<float>();
  for (int64_t next = 0; next < channels_; next += lanes, to += (1 + f.taps()) * lanes) {
    const int64_t first = std::min(next, channels_ - lanes);  // the last vector overlaps another
    for (int lane = 0; lane < lanes; ++lane) to[lane] = f.bias ? f.bias[first + lane] : 0;
    copy({const_cast<float*>(f.weights) + first * f.taps(), 1, f.taps()}, {to + lanes, lanes},
         {f.taps(), lanes});
  }
}

void PackedDepthwise::run(const ConvRows& job) const {
  assert(!job.addend.data);
  PADDLE_EXT_FOR_ISA(isa_, convolve_rows)(job, channels_, filters_.as<float>());
}

}  // namespace paddle_ext::cpu
