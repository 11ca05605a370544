#include <algorithm>

#include "network/op.h"
#include "network/passes/passes.h"

namespace paddle_ext::network {

Graph pruned(Graph graph) {
  std::vector<int> reads = graph.count_reads();
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const auto is_read = [&](int result) { return reads[result] > 0; };
    if (node->results.empty() || node->op->is(Op::kHasEffects) ||
        std::any_of(node->results.begin(), node->results.end(), is_read))
      continue;
    node->for_each_read([&](int value) { --reads[value]; });
    node->op = nullptr;
  }
  const auto is_dropped = [](const Node& node) { return !node.op; };
  graph.nodes.erase(std::remove_if(graph.nodes.begin(), graph.nodes.end(), is_dropped),
                    graph.nodes.end());
  return graph;
}

}  // namespace paddle_ext::network
