#include <map>
#include <set>

#include "network/layout.h"
#include "network/program.h"

namespace paddle_ext::network {
namespace {

// A tensor that an earlier instruction made. No text can name this op.
constexpr Op kGiven{"given", ">a", "", [](const Site& at) -> Shapes { return at.result(); },
                    [](const Site&, Layout& layout) -> Views { return layout.given_input(); }};

// A stage while it is gathered, in the numbering of the whole graph.
struct Draft {
  std::vector<const Node*> nodes;
  std::set<int> handed_on;
};

class Cutter {
 public:
  explicit Cutter(const Graph& graph)
      : graph_(graph),
        maker_(graph.values.size()),
        stage_of_(graph.values.size(), kNone),
        grows_(graph.values.size()) {
    for (const Node& node : graph.nodes) {
      for (int value : node.results) maker_[value] = &node;
    }
  }

  void cut(Program& program) {
    std::vector<Instruction>& main = program.main.instructions;
    const Op* const output = find_op("output");
    std::stable_partition(main.begin(), main.end(),
                          [=](const Instruction& each) { return each.node->op != output; });
    cut(program.main);
    for (const Draft& draft : drafts_) program.stages.push_back(finished(draft));
    describe_stages(program.main, program.stages);
    for (int value : eager_literals_) program.literals.push_back(maker_[value]);
  }

 private:
  static constexpr int kNone = -1;

  void cut(Block& block) {
    std::vector<Instruction> cut_up;
    int open = kNone;  // the stage that is being gathered
    bool open_grows = false;
    const auto close = [&] {
      if (open != kNone) cut_up.push_back({nullptr, std::exchange(open, kNone)});
    };
    for (Instruction& each : block.instructions) {
      const Node& node = *each.node;
      if (is_literal(node)) continue;
      const bool grows = note_growth(each);
      if (node.op->plan && grows != std::exchange(open_grows, grows)) close();
      const bool follows_open = std::any_of(node.inputs.begin(), node.inputs.end(), [&](int value) {
        return open != kNone && stage_of_[value] == open;
      });
      // A size that is worked out eagerly keeps the sizes behind it out of a stage's inputs, and
      // only a change in those makes a new plan.
      const bool is_size = node.op->shapes && !node.op->plan;
      if (is_size && measures_a_stage(node)) {
        add(node, stage_of_[node.inputs[0]]);
      } else if (node.op->plan || (is_size && follows_open)) {
        if (open == kNone) open = drafts_.size(), drafts_.emplace_back();
        add(node, open);
      } else {
        const bool makes_a_size = node.results.size() == 1 && each.blocks.empty() &&
                                  graph_.values[node.results[0]].type == Type::kSize;
        if (follows_open || !makes_a_size || node.op->is(Op::kEndsBlock)) close();
        for (int value : node.inputs) {
          hand_on(value);
          if (is_literal(*maker_[value])) eager_literals_.insert(value);
        }
        for (Block& inner : each.blocks) cut(inner);
        cut_up.push_back(std::move(each));
      }
    }
    close();
    block.instructions = std::move(cut_up);
  }

  // A decoder lengthens its cache in each iteration, and only the few ops from there to the next
  // weights see the length. In stages of their own, they are all that is planned again.
  bool note_growth(const Instruction& each) {
    const Node& node = *each.node;
    if (node.op->is(Op::kRepeats)) {
      const Values& next = each.blocks[1].instructions.back().node->inputs;
      for (size_t i = 0; i < node.results.size(); ++i) {
        const Node& maker = *maker_[next[i + 1]];
        grows_[node.results[i]] =
            maker.op->is(Op::kJoins) &&
            std::count(maker.inputs.begin(), maker.inputs.end(), node.results[i]);
      }
    }
    if (node.op->pack || !each.blocks.empty() || node.op->is(Op::kEndsBlock)) return false;
    const bool grows =
        std::any_of(node.inputs.begin(), node.inputs.end(), [&](int x) { return grows_[x]; });
    for (int value : node.results) grows_[value] = grows;
    return grows;
  }

  // The stage that makes a tensor also measures it, so that it need not hand on the tensor itself.
  bool measures_a_stage(const Node& size) const {
    const int source = size.inputs[0];
    return graph_.values[source].type != Type::kSize && stage_of_[source] != kNone;
  }

  void add(const Node& node, int stage) {
    for (int value : node.inputs) {
      if (stage_of_[value] != stage) hand_on(value);
    }
    for (int value : node.results) stage_of_[value] = stage;
    drafts_[stage].nodes.push_back(&node);
  }

  // The program's inputs are in their slots from the start.
  void hand_on(int value) {
    if (stage_of_[value] != kNone && !maker_[value]->inputs.empty())
      drafts_[stage_of_[value]].handed_on.insert(value);
  }

  Stage finished(const Draft& draft) const {
    Stage stage;
    Graph& graph = stage.graph;
    std::map<int, int> own;
    const auto define = [&](int value) {
      graph.values.push_back(graph_.values[value]);
      return own[value] = graph.values.size() - 1;
    };
    const auto take_in = [&](int value) {
      stage.inputs.push_back(value), graph.inputs.push_back(own[value]);
    };
    const auto append = [&](Node node) {
      for (int& value : node.inputs) value = own[value];
      for (int& value : node.results) value = define(value);
      graph.nodes.push_back(std::move(node));
    };
    for (const Node* node : draft.nodes) {
      for (int value : node->inputs) {
        if (own.count(value)) continue;
        if (is_literal(*maker_[value])) {
          append(*maker_[value]);
          continue;
        }
        graph_.values[value].type == Type::kSize ? void(define(value))
                                                 : append({&kGiven, {}, {value}, {}, {}});
        take_in(value);
      }
      append(*node);
      if (node->inputs.empty()) take_in(node->results[0]);
    }
    for (int value : draft.handed_on) {
      if (graph_.values[value].type == Type::kSize) {
        stage.sizes.push_back(value), graph.reported_sizes.push_back(own[value]);
      } else {
        stage.outputs.push_back(value), append({find_op("output"), {value}, {}, {}, {}});
      }
    }
    return stage;
  }

  static void describe_stages(Block& block, const std::vector<Stage>& stages) {
    for (Instruction& each : block.instructions) {
      for (Block& inner : each.blocks) describe_stages(inner, stages);
      if (each.node) continue;
      const Stage& stage = stages[each.stage];
      each.reads = stage.inputs, each.results = stage.outputs + stage.sizes;
    }
  }

  const Graph& graph_;
  std::vector<const Node*> maker_;
  std::vector<int> stage_of_;  // for each value
  std::vector<bool> grows_;    // the same
  std::vector<Draft> drafts_;
  std::set<int> eager_literals_;
};

}  // namespace

void cut_into_stages(const Graph& graph, Program& program) { Cutter(graph).cut(program); }

}  // namespace paddle_ext::network
