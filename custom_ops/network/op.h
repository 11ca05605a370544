// What the runtime knows of an op. Each family in network/ops lists its own, and table.cc all.
#pragma once

#include "network/graph.h"
#include "network/tensor.h"
#include "network/view.h"

namespace paddle_ext::network {

class Layout;
class Packing;
struct Layer;

// One T for each of a node's results. Most nodes have one result, so a single T converts to this.
template <class T>
struct Each : std::vector<T> {
  Each(T only) : std::vector<T>(1, std::move(only)) {}
  explicit Each(std::vector<T> all) : std::vector<T>(std::move(all)) {}
};
using Shapes = Each<Dims>;
using Views = Each<View>;

// A node in a graph whose shapes are known up to it.
struct Site {
  const Graph& graph;
  const Node& node;

  const Dims& input(size_t index) const { return graph.values[node.inputs[index]].dims; }
  const Dims& result(size_t index = 0) const { return graph.values[node.results[index]].dims; }
  Type result_type() const { return graph.values[node.results[0]].type; }
  // For messages: the op, and the name of its result in the user's model.
  std::string title() const;
  int64_t number(size_t index) const { return input(index)[0]; }
  // The same, clamped so that no rule's arithmetic on it can overflow. No tensor is so large.
  int64_t size(size_t index) const {
    return std::clamp(number(index), -kMostElements, kMostElements);
  }
  Dims sizes_from(size_t first) const {
    Dims sizes;
    for (size_t i = first; i < node.inputs.size(); ++i) sizes.push_back(size(i));
    return sizes;
  }
};

struct Op {
  using ShapeRule = Shapes(const Site&);         // makes every check; throws BadArgument
  using PlanRule = Views(const Site&, Layout&);  // adds steps, unless every result is empty
  using RunRule = Each<Tensor>(const Site&, Tensors& inputs);  // throws BadArgument or TooLarge
  using PackRule = std::shared_ptr<const void>(const Node&, Packing&);

  const char* name;
  // "inputs>results", with a letter for each, and `*` for any number of the one before it:
  //   t float32   c a float32 constant   i int32 or int64   b bool   a any tensor   s a size
  //   x any tensor, of the same type as every other x   l a list   v any value
  const char* values;
  // "name:letters" for each, in the order of version 1, or "name?letters" for one that is 0 or
  // empty when absent. Choices of a word stand in place of the letters, as "mode:this|that".
  //   f any number   i an integer   n one from 0   w one from 0 to 4096   p from 1   b 0 or 1
  const char* attributes;
  // An op that is planned has both rules, and a size only the first. See network/program.h.
  ShapeRule* shapes;
  PlanRule* plan;

  PackRule* pack = nullptr;

  // What the passes and the layout ask.
  enum Trait {
    kEndsInFunction = 1,  // its steps apply Node::function
    kAdds = 2,            // it is the sum of its two inputs
    kJoins = 4,           // its inputs lie side by side in its result, along "axis"
    kFeedsChain = 8,      // its result is its convolution's output, with no step after
    kTurns = 16,          // the backward pass follows it
    kRepeats = 32,        // it starts a loop
    kEndsBlock = 64,      // its inputs are the results of a branch, or of a loop's body
    kHasEffects = 128,    // it must run even if nothing reads its results
  };
  int traits = 0;
  Function (*function)(const Node&) = nullptr;  // if it is no more than that, of its input
  bool (*takes_addend)(const Node&) = nullptr;
  Layer (*layer)(const Site&) = nullptr;  // if it starts with a convolution
  RunRule* run = nullptr;  // if it is eager: it runs as soon as it is reached, with no plan

  constexpr bool is(Trait trait) const { return traits & trait; }
  // A copy with one more member set.
  template <class Member, class Given>
  constexpr Op with(Member Op::* member, Given given) const {
    Op op = *this;
    op.*member = given;
    return op;
  }
};

inline std::string Site::title() const {
  const std::string_view name = node.results.empty() ? "" : graph.values[node.results[0]].name;
  return message(node.op->name, name.empty() ? "" : " ", name);
}

constexpr Op eager(const char* name, const char* values, const char* attributes, Op::RunRule* run) {
  return Op{name, values, attributes, nullptr, nullptr}.with(&Op::run, run);
}

// Null if there is none of that name. The ops of ops/trained.h are found only with `trains`, so a
// stored graph cannot use them.
const Op* find_op(std::string_view name, bool trains = false);

}  // namespace paddle_ext::network
