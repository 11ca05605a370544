#include "network/program.h"

#include <set>

#include "network/op.h"

namespace paddle_ext::network {
namespace {

constexpr int kMostDepth = 16;

using ValueSet = std::set<int>;

bool is_op(const Node& node, std::string_view name) { return name == node.op->name; }

// Adds what a block reads of values that it does not define.
void add_outer_reads(const Block& block, ValueSet& defined, ValueSet& reads) {
  for (const Instruction& each : block.instructions) {
    for (int value : each.reads) {
      if (!defined.count(value)) reads.insert(value);
    }
    defined.insert(each.results.begin(), each.results.end());
  }
}

ValueSet captured_by(const Instruction& control) {
  ValueSet defined(control.node->results.begin(), control.node->results.end()), reads;
  for (const Block& block : control.blocks) add_outer_reads(block, defined, reads);
  return reads;
}

void note_reads(Instruction& control) {
  const ValueSet captured = captured_by(control);
  control.reads = control.node->inputs + Values(captured.begin(), captured.end());
}

// Nests the lines between `if` and `end_if`, and between `while` and `end_while`, and checks them.
class Nesting {
 public:
  explicit Nesting(const Graph& graph)
      : graph_(graph), next_(graph.nodes.begin()), is_visible_(graph.values.size()) {}

  Block read_block(int depth, std::string_view end) {
    check(depth <= kMostDepth, "control flow is nested too deeply");
    Block block;
    while (next_ != graph_.nodes.end()) {
      const Node& node = *next_++;
      for (int value : node.inputs) check(is_visible_[value], "a value is read outside its block");
      check(depth == 0 || !(is_op(node, "input") || is_op(node, "output")),
            "a block has an input or an output");
      if (node.op->is(Op::kEndsBlock)) {
        check(is_op(node, end), "a block ends where none has begun");
        for (const Instruction& each : block.instructions) set_visible(each.results, false);
        block.instructions.push_back({&node, -1, node.inputs});
        return block;
      }
      block.instructions.push_back(is_op(node, "if") ? read_if(node, depth + 1)
                                   : is_op(node, "while")
                                       ? read_while(node, depth + 1)
                                       : Instruction{&node, -1, node.inputs, node.results});
      set_visible(block.instructions.back().results, true);
    }
    check(depth == 0, "a block has no end");
    return block;
  }

 private:
  static void check(bool holds, const char* fault) {
    require(holds, "the stored graph is damaged: ", fault);
  }
  static const Node& end_of(const Block& block) { return *block.instructions.back().node; }

  void set_visible(const Values& values, bool is_visible) {
    for (int value : values) is_visible_[value] = is_visible;
  }

  // `skipped` is 1 if the first of them is a condition.
  void check_types(const Values& given, int skipped, const Values& wanted) const {
    const auto is_alike = [&](int a, int b) {
      return graph_.values[a].type == graph_.values[b].type;
    };
    check(std::equal(given.begin() + skipped, given.end(), wanted.begin(), wanted.end(), is_alike),
          "a block gives other types than it should");
  }

  static Instruction with_blocks(const Node& node, Block first, Block second) {
    Instruction control{&node, -1, {}, end_of(second).results};
    control.blocks.push_back(std::move(first)), control.blocks.push_back(std::move(second));
    note_reads(control);
    return control;
  }

  Instruction read_if(const Node& node, int depth) {
    Block first = read_block(depth, "else"), second = read_block(depth, "end_if");
    for (const Block* branch : {&first, &second})
      check_types(end_of(*branch).inputs, 0, end_of(second).results);
    return with_blocks(node, std::move(first), std::move(second));
  }

  Instruction read_while(const Node& node, int depth) {
    set_visible(node.results, true);
    Block whole = read_block(depth, "end_while"), once, body;
    set_visible(node.results, false);
    check_types(node.inputs, 1, node.results);
    check_types(end_of(whole).inputs, 1, node.results);
    check_types(end_of(whole).results, 0, node.results);

    ValueSet varying(node.results.begin(), node.results.end());
    for (Instruction& each : whole.instructions) {
      const bool varies = each.node->op->is(Op::kEndsBlock) ||
                          std::any_of(each.reads.begin(), each.reads.end(),
                                      [&](int value) { return varying.count(value); });
      if (varies) varying.insert(each.results.begin(), each.results.end());
      (varies ? body : once).instructions.push_back(std::move(each));
    }
    return with_blocks(node, std::move(once), std::move(body));
  }

  const Graph& graph_;
  std::vector<Node>::const_iterator next_;
  std::vector<bool> is_visible_;
};

// Frees each of the values that a block is handed, or defines, after its last reader.
void free_after_last_reads(Block& block, const Values& handed, const ValueSet& outliving = {}) {
  ValueSet alive(handed.begin(), handed.end());
  for (Instruction& each : block.instructions) {
    for (int value : each.results) {
      if (!outliving.count(value)) alive.insert(value);
    }
  }
  for (auto each = block.instructions.rbegin(); each != block.instructions.rend(); ++each) {
    const ValueSet captured = each->blocks.empty() ? ValueSet() : captured_by(*each);
    for (int value : each->reads) {
      if (!alive.erase(value)) continue;
      (each->node && !captured.count(value) ? each->freed_before : each->freed_after)
          .push_back(value);
    }
    for (int value : each->results) {
      if (alive.erase(value)) each->freed_after.push_back(value);
    }
    if (each->blocks.empty()) continue;
    if (is_op(*each->node, "if")) {
      for (Block& branch : each->blocks) free_after_last_reads(branch, each->freed_after);
      continue;
    }
    Block &once = each->blocks[0], &body = each->blocks[1];
    free_after_last_reads(body, each->node->results);
    ValueSet none, read_by_body;
    add_outer_reads(body, none, read_by_body);
    free_after_last_reads(once, {}, read_by_body);
    for (const Instruction& early : once.instructions)
      each->freed_after = std::move(each->freed_after) + early.results;
  }
  block.unread.assign(alive.begin(), alive.end());
}

// Stages read other values than their nodes did.
void update_reads(Block& block) {
  for (Instruction& each : block.instructions) {
    if (each.blocks.empty()) continue;
    for (Block& inner : each.blocks) update_reads(inner);
    note_reads(each);
  }
}

}  // namespace

bool is_literal(const Node& node) { return is_op(node, "constant") || is_op(node, "number"); }

Program::Program(const Graph& graph) : main(Nesting(graph).read_block(0, "")) {
  cut_into_stages(graph, *this);
  update_reads(main);
  free_after_last_reads(main, {});
}

}  // namespace paddle_ext::network
