#include "network/passes/passes.h"
#include "network/passes/rewriting.h"

namespace paddle_ext::network {
namespace {

bool absorb_function(const Node& node, Rewriting& rewriting) {
  Node* const source = rewriting.sole_source(node.inputs[0]);
  if (!source || !source->op->is(Op::kEndsInFunction)) return false;
  Function& own = source->function;
  if (own.is_identity()) {
    own = node.function;
  } else if (node.function.kind == Function::kIdentity && !own.is_scaled()) {
    own.scale = node.function.scale, own.shift = node.function.shift;
  } else {
    return false;
  }
  rewriting.redirect(*source, node.results[0]);
  return true;
}

// The later of the two sources takes the sum if it can, since the other's result then exists.
bool absorb_sum(const Node& node, const Graph& graph, Rewriting& rewriting) {
  int later = node.inputs[0], earlier = node.inputs[1];
  if (graph.values[later].dims != graph.values[earlier].dims) return false;
  if (rewriting.comes_before(later, earlier)) std::swap(later, earlier);
  for (const auto& [own, other] : {std::pair{later, earlier}, std::pair{earlier, later}}) {
    Node* const source = rewriting.sole_source(own);
    if (!source || !source->op->takes_addend || !source->op->takes_addend(*source) ||
        source->has_addend || !source->function.is_identity()) {
      continue;
    }
    source->inputs.push_back(other), source->has_addend = true;
    rewriting.redirect(*source, node.results[0]);
    if (own == earlier) rewriting.append(rewriting.take(*source));
    return true;
  }
  return false;
}

}  // namespace

Graph fused(Graph graph) {
  Rewriting rewriting(graph);
  for (Node& node : graph.nodes) {
    if (node.op->function) {
      node.function = node.op->function(node);
      if (absorb_function(node, rewriting)) continue;
    }
    if (node.op->is(Op::kAdds) && absorb_sum(node, graph, rewriting)) continue;
    rewriting.append(std::move(node));
  }
  graph.nodes = rewriting.finish();
  return graph;
}

}  // namespace paddle_ext::network
