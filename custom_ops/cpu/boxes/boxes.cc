#include "cpu/boxes/boxes.h"

#define PADDLE_EXT_SIMD_SOURCE "cpu/boxes/simd.h"
#include "cpu/simd/for_each_isa.h"

namespace paddle_ext::cpu {

template <class T>
const BoxKernels<T>& box_kernels() {
  return *PADDLE_EXT_FOR_ACTIVE_ISA(kBoxKernels<T>);
}

template const BoxKernels<float>& box_kernels();
template const BoxKernels<double>& box_kernels();

}  // namespace paddle_ext::cpu
