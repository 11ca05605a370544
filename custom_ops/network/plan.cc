#include "network/plan.h"

#include "core/memory.h"
#include "network/layout.h"

namespace paddle_ext::network {

Plan make_plan(const Graph& graph) {
  Plan plan;
  for (int input : graph.inputs) plan.inputs.push_back(graph.values[input].dims);
  Layout layout(graph, plan);
  const auto is_empty = [&](int value) { return count_elements(graph.values[value].dims) == 0; };
  for (const Node& node : graph.nodes) {
    layout.begin(node);
    if (!node.results.empty() && std::all_of(node.results.begin(), node.results.end(), is_empty)) {
      layout.finish_empty();
    } else {
      layout.finish(node.op->plan({graph, node}, layout));
    }
  }
  plan.arena_bytes = lay_out_arena(plan.buffers);
  require_room({plan.arena_bytes}, 1, host_memory_bytes(), "use a smaller batch");
  return plan;
}

}  // namespace paddle_ext::network
