#include "network/graph.h"

namespace paddle_ext::network {

int64_t count_elements(const Dims& dims) {
  require(dims.size() <= kMostAxes, "a tensor may have at most ", kMostAxes, " axes, got shape ",
          dims);
  int64_t count = 1, bound = 1;  // the bound also holds the steps of an empty tensor
  for (int64_t size : dims) {
    require(size >= 0 && size <= kMostElements / bound, "a tensor cannot have shape ", dims);
    count *= size, bound *= std::max<int64_t>(size, 1);
  }
  return count;
}

const std::vector<double>& Node::numbers(std::string_view name) const {
  for (const Attribute& attribute : *attributes) {
    if (attribute.name == name) return attribute.numbers;
  }
  throw std::logic_error(
      message("an op reads the attribute ", name, ", which it does not declare"));
}

Dims Node::integers(std::string_view name) const {
  const std::vector<double>& found = numbers(name);
  return Dims(found.begin(), found.end());
}

void Node::for_each_read(Callback<void(int)> body) const {
  for (size_t link = 0; link <= leaders.size(); ++link) {
    const std::vector<int>& reads = link < leaders.size() ? leaders[link].inputs : inputs;
    for (size_t i = link > 0; i < reads.size(); ++i) body(reads[i]);
  }
}

std::vector<int> Graph::count_reads() const {
  std::vector<int> reads(values.size());
  for (const Node& node : nodes) node.for_each_read([&](int value) { ++reads[value]; });
  return reads;
}

}  // namespace paddle_ext::network
