// Builds a graph's new list of nodes, in which a node may absorb the one that makes its input.
#pragma once

#include "network/op.h"

namespace paddle_ext::network {

class Rewriting {
 public:
  explicit Rewriting(Graph& graph)
      : values_(graph.values), reads_(graph.count_reads()), places_(graph.values.size(), -1) {
    nodes_.reserve(graph.nodes.size());
  }

  // The node whose only result is `value`, if no node but the one in hand reads that.
  Node* sole_source(int value) {
    Node& source = nodes_[places_[value]];
    return reads_[value] == 1 && source.results.size() == 1 ? &source : nullptr;
  }
  bool comes_before(int value, int other) const { return places_[value] < places_[other]; }

  void append(Node node) {
    for (int result : node.results) places_[result] = nodes_.size();
    nodes_.push_back(std::move(node));
  }
  // Has a node that is in the list make `value` in place of its own result, under its own name.
  void redirect(Node& node, int value) {
    values_[value].name = values_[node.results[0]].name;
    places_[value] = places_[std::exchange(node.results[0], value)];
  }
  Node take(Node& node) { return std::exchange(node, Node{}); }

  std::vector<Node> finish() {
    const auto is_taken = [](const Node& node) { return !node.op; };
    nodes_.erase(std::remove_if(nodes_.begin(), nodes_.end(), is_taken), nodes_.end());
    return std::move(nodes_);
  }

 private:
  std::vector<Value>& values_;
  std::vector<int> reads_, places_;
  std::vector<Node> nodes_;
};

}  // namespace paddle_ext::network
