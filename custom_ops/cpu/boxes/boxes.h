// Comparisons of axis-aligned boxes. One box is spread over the lanes and meets a vector of others:
//
//                    second set, a chunk at a time
//                   [b0  b1  b2  b3] [b4  b5  b6  b7] ...
//   first set  a0   [a0  a0  a0  a0]  ->  row 0 of the result
//              a1   [a1  a1  a1  a1]  ->  row 1
//
// The roles swap when a row would leave half the lanes idle, and for matches and gradients, where
// each box then keeps its running result in its own lane.
//
// Tensors are dense and not empty, and outputs need not be initialised. T is float or double.
#pragma once

#include "core/box_shape.h"

namespace paddle_ext::cpu {

template <class T>
struct BoxKernels {
  void (*similarity)(const BoxShape&, BoxOptions, const T* boxes1, const T* boxes2, T* out);
  void (*match)(const BoxShape&, BoxOptions, const T* boxes1, const T* boxes2, T* values,
                int64_t* indices);
  // One set's gradient for each entry of the broadcast batch.
  void (*gradient)(const BoxShape&, BoxOptions, bool of_first, const T* boxes1, const T* boxes2,
                   const T* dy, T* gradient);
};

template <class T>
const BoxKernels<T>& box_kernels();

}  // namespace paddle_ext::cpu
