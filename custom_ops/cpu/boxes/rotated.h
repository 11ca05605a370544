// Comparisons of rotated rectangles and of quadrilaterals. Most pairs are far apart, so there are
// two steps, each with its lanes full:
//
//   bounds, in float32    a0 meets [b0 b1 b2 b3 b4 b5 b6 b7] ...   ->  (0, 2) (0, 7)
//                         a1 meets [b0 b1 b2 b3 b4 b5 b6 b7] ...   ->  (1, 0) (1, 2) ...
//   overlap, in float64   [a0 a0 a1 a1] with [b2 b7 b0 b2]         ->  four places in the result
//
// Every other pair is 0. float64 for any input keeps thin and far boxes accurate, and halves the
// code to compile.
#pragma once

#include "cpu/boxes/boxes.h"

namespace paddle_ext::cpu {

// For modes iou and iof.
template <class T>
const BoxKernels<T>& rotated_box_kernels();

}  // namespace paddle_ext::cpu
