// A graph's weights, packed once for this machine's kernels.
#pragma once

#include <memory>

#include "cpu/convolution.h"
#include "cpu/dense/matrix.h"
#include "network/graph.h"

namespace paddle_ext::network {

// What one node has packed, if anything.
//
// A transposed convolution is packed as a plain one of stride 1 that makes each phase of the stride
// a set of channels, [group, phase down, phase across, channel]. A copy then interleaves them.
struct Packed {
  std::shared_ptr<const cpu::Convolution> convolution;
  std::shared_ptr<const cpu::PackedMatrix> matrix;
};

// An entry for each node; those of one layer, called many times, share theirs. Throws BadArgument
// or TooLarge.
std::vector<Packed> pack_weights(const Graph&, const float* weights);

}  // namespace paddle_ext::network
