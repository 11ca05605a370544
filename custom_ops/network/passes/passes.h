// What becomes of a stored graph before it is planned, once for each shape of its inputs.
#pragma once

#include "network/graph.h"

namespace paddle_ext::network {

// Gives each value its shape, and drops the nodes that compute sizes. Throws BadArgument.
Graph with_shapes(const Graph&, const std::vector<Dims>& inputs);

// Drops the nodes that were needed only for their shapes.
Graph pruned(Graph);

// In a graph that trains, ends the forward pass with a node that saves every value that the
// backward pass reads, and has that pass read the node's results. Nothing is then fused across the
// two passes.
Graph with_saved_values(Graph);

// Moves activations and residual sums into the nodes that make their inputs.
Graph fused(Graph);

// Joins the convolutions that gain by running a few rows at a time. See network/chain.h.
Graph chained(Graph);

}  // namespace paddle_ext::network
