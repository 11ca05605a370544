#include "network/layout.h"
#include "network/passes/passes.h"

namespace paddle_ext::network {
namespace {

Views plan_save(const Site& at, Layout& layout) {
  std::vector<View> views;
  for (size_t i = 0; i < at.node.inputs.size(); ++i) views.push_back(layout.saved(layout.input(i)));
  return Views(views);
}

// Result i is input i, as the backward pass sees it. No text can name this op.
constexpr Op kSave{"save", "a*>a*", "", nullptr, plan_save};

}  // namespace

Graph with_saved_values(Graph graph) {
  std::vector<Node>& nodes = graph.nodes;
  const auto turn = std::find_if(nodes.begin(), nodes.end(),
                                 [](const Node& node) { return node.op->is(Op::kTurns); });
  if (turn == nodes.end()) return graph;

  std::vector<bool> is_forward(graph.values.size());
  for (auto node = nodes.begin(); node != turn; ++node) {
    for (int result : node->results) is_forward[result] = true;
  }
  Node save{&kSave, {}, {}, {}, {}};
  std::vector<int> saved_as(graph.values.size(), -1);
  for (auto node = turn; node != nodes.end(); ++node) {
    for (int& input : node->inputs) {
      if (!is_forward[input]) continue;
      if (saved_as[input] < 0) {
        save.inputs.push_back(input);
        save.results.push_back(saved_as[input] = graph.values.size());
        graph.values.push_back(Value(graph.values[input]));
      }
      input = saved_as[input];
    }
  }
  // It goes before the outputs, so that one that is also saved becomes a copy. The caller owns the
  // outputs, and may change or free them before the backward pass runs.
  const auto outputs = std::stable_partition(
      nodes.begin(), turn, [](const Node& node) { return !node.results.empty(); });
  nodes.insert(outputs, std::move(save));
  return graph;
}

}  // namespace paddle_ext::network
