// Softmax, layer norm and reductions over matrices of float32, whose column_step is 1.
//
//   along a row      [x0 x1 x2 x3][x4 x5 x6 x7] ...  ->  [lanes]  ->  one number
//   down a column    [x0 x1 x2 x3]                       each lane keeps its own column
//                    [x0 x1 x2 x3]
#pragma once

#include "cpu/strided.h"

namespace paddle_ext::cpu {

// As in Paddle, softmax clips each number's distance below its row's largest to this much.
// So no probability is 0, and a row that is masked wholly comes out uniform.
constexpr float kLeastLogit = -64;

// Of each row. `out` may be x.
void softmax(Matrix x, Matrix out, Extent);
void layer_norm(Matrix x, const float* scale, const float* bias, float epsilon, Matrix out, Extent);

// Their gradients. The second adds to the sums for the bias, and after them to those for the scale.
void softmax_backward(Matrix y, Matrix dy, Matrix dx, Extent);
void layer_norm_backward(Matrix x, const float* scale, float epsilon, Matrix dy, Matrix dx,
                         double* sums, Extent);

enum class Reduction { kSum, kMean, kMax, kMin };

// Leaves a number for each row.
void reduce_rows(Reduction, Matrix x, float* out, Extent);
// Leaves a number for each column.
void reduce_columns(Reduction, Matrix x, float* out, Extent);

}  // namespace paddle_ext::cpu
