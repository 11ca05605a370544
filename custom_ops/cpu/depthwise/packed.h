// Depthwise convolution inside a network: channels last, filters packed once, and the activation
// applied in registers. A vector holds neighbouring channels, and a tile is seven pixels of a row:
//
//   inputs   i0 i1 i2 i3 i4 i5 i6 i7 i8     each is loaded once for each row of the filter
//            w0 w1 w2
//               w0 w1 w2 ...
//   outputs  o0 o1 o2 o3 o4 o5 o6           seven sums and seven weights fit sixteen registers;
//                                           with 32, a tile is twice as long
//
// Only the inputs at a tile's two ends can be padding, so only they are tested.
#pragma once

#include "cpu/convolution.h"
#include "cpu/scratch.h"
#include "cpu/simd/isa.h"

namespace paddle_ext::cpu {

class PackedDepthwise : public Convolution {
 public:
  explicit PackedDepthwise(const Filters&);

  void run(const ConvRows&) const override;
  int64_t parts() const override { return 1; }
  bool takes_addend() const override { return false; }

  Isa isa() const { return isa_; }
  const Bytes& filters() const { return filters_; }

 private:
  Isa isa_;  // the widest whose vector the channels fill
  int64_t channels_;
  Bytes filters_;  // for each vector of channels, the bias and then the taps
};

}  // namespace paddle_ext::cpu
