#include "cpu/convolution.h"

#include "cpu/dense/winograd.h"
#include "cpu/depthwise/packed.h"

namespace paddle_ext::cpu {

std::unique_ptr<Convolution> Convolution::pack(const Filters& filters) {
  if (PackedDepthwise::takes(filters)) return std::make_unique<PackedDepthwise>(filters);
  if (WinogradConvolution::takes(filters)) return std::make_unique<WinogradConvolution>(filters);
  if (WideConvolution::takes(filters)) return std::make_unique<WideConvolution>(filters);
  return std::make_unique<DenseConvolution>(filters);
}

}  // namespace paddle_ext::cpu
