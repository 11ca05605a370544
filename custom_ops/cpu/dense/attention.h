// Attention, softmax(scale * q k + masks) v, a block of scores at a time.
//
//              keys                 Each query keeps its largest score so far, and the sum of its
//           [####][    ][    ]      weights. When a later block raises that peak, the sum and the
//   queries [    ][    ][    ]      output so far shrink to match.
//
// So scores never leave the cache, and memory is linear in the length. The backward pass makes each
// block again, from the final peaks and sums. No query's result depends on another query.
#pragma once

#include "cpu/precision.h"
#include "cpu/strided.h"

namespace paddle_ext::cpu {

// One head of one sample. Matrices may lie in any way, unless marked.
struct Attention {
  static constexpr size_t kMostMasks = 8;

  struct Mask {
    Matrix values;  // [queries, keys], with a column_step of 0 or 1
    bool replaces;  // each score whose value is not 0; otherwise it is added
  };

  int64_t queries, keys, depth, width;
  Matrix q, k, v;  // [queries, depth], [depth, keys] and [keys, width]
  float scale;
  float causal;            // added to the scores of keys that come after their query
  bool is_one_query;       // that masks have repeated, so that every row comes first
  Mask masks[kMostMasks];  // those without data are absent

  // Dropout of the weights, if `kept` has data. Its rows are bits, as draw_bits makes them.
  Matrix kept;
  float gain;

  // `statistics`, if it has data, gets each query's peak and sum. The column_step of `out` is 1.
  void forward(Range some_queries, Precision narrowest, Matrix out, Matrix statistics) const;
  void backward(Matrix out, Matrix statistics, Matrix dy, Matrix dq, Matrix dk, Matrix dv) const;
};

}  // namespace paddle_ext::cpu
