// The best sequence of tags under a linear-chain CRF, by the rules of Paddle's viterbi_decode.
#pragma once

#include "cpu/strided.h"

namespace paddle_ext::cpu {

// `emissions` has a dense row for each step, and `transitions` one for each tag that is left. With
// `has_ends`, the last tag starts every sequence, and the row before its own scores the end.
// Writes a tag for each step, and returns the score.
float viterbi(const float* emissions, const float* transitions, Extent, bool has_ends,
              int64_t* path);

}  // namespace paddle_ext::cpu
