#include "cpu/convolution.h"

#include "cpu/dense/dense_convolution.h"
#include "cpu/depthwise/packed.h"

namespace paddle_ext::cpu {

std::unique_ptr<Convolution> Convolution::pack(const Filters& filters) {
  if (PackedDepthwise::takes(filters)) return std::make_unique<PackedDepthwise>(filters);
  return std::make_unique<DenseConvolution>(filters);
}

}  // namespace paddle_ext::cpu
