#include "network/chain.h"
#include "network/passes/passes.h"
#include "network/passes/rewriting.h"

namespace paddle_ext::network {

Graph chained(Graph graph) {
  Rewriting rewriting(graph);
  for (Node& node : graph.nodes) {
    Node* const source = node.op->layer ? rewriting.sole_source(node.inputs[0]) : nullptr;
    if (source && source->op->is(Op::kFeedsChain) &&
        Chain::gains(layers_of({graph, *source}), node.op->layer({graph, node}))) {
      node.leaders = std::exchange(source->leaders, {});
      node.leaders.push_back(rewriting.take(*source));
    }
    rewriting.append(std::move(node));
  }
  graph.nodes = rewriting.finish();
  return graph;
}

}  // namespace paddle_ext::network
