#include "network/op.h"
#include "network/passes/passes.h"

namespace paddle_ext::network {

Graph with_shapes(const Graph& stored, const std::vector<Dims>& inputs) {
  require(inputs.size() == stored.inputs.size(), "the stored graph takes ", stored.inputs.size(),
          " inputs, got ", inputs.size());
  Graph graph{stored.values, {}, stored.inputs, stored.reported_sizes};
  for (size_t i = 0; i < inputs.size(); ++i) graph.values[graph.inputs[i]].dims = inputs[i];
  for (const Node& node : stored.nodes) {
    try {
      Shapes shapes = node.op->shapes({graph, node});
      for (size_t i = 0; i < node.results.size(); ++i) {
        if (node.op->plan) count_elements(shapes.at(i));
        graph.values[node.results[i]].dims = std::move(shapes.at(i));
      }
    } catch (const BadArgument& error) {
      throw BadArgument(message(Site{graph, node}.title(), ": ", error.what()));
    }
    if (node.op->plan) graph.nodes.push_back(node);
  }
  return graph;
}

}  // namespace paddle_ext::network
