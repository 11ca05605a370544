// Decides where each value of a graph lies while a plan is made, and records the plan's steps.
#pragma once

#include "network/op.h"
#include "network/plan.h"

namespace paddle_ext::network {

class Layout {
 public:
  Layout(const Graph&, Plan&);

  // The planner calls these around each node. The rest is for the plan rule of the node in hand.
  void begin(const Node& node) { node_ = &node; }
  void finish(const Views& results);
  void finish_empty();

  const View& input(size_t index) const { return views_[node_->inputs[index]]; }
  // Whether nothing but the read in progress needs the view's buffer.
  bool is_expiring(const View&) const;

  // Space for a result: inside the concat that reads it, if the order allows.
  View result(const Order& order, size_t index = 0);
  View plain_result(size_t index = 0);
  // The same for an elementwise result, which may overwrite an expiring operand.
  View result_like(std::initializer_list<View> operands);
  View temporary(const Dims& dims, const Order& order, Type = Type::kFloat32);

  // The three kinds of value that lie outside the arena.
  View given_input();
  View constant(int64_t offset);
  void give_output(const View&);

  // Takes a view's buffer out of the arena, so that no later step overwrites it or gives it away as
  // an output. A backward pass may run more than once.
  View saved(const View&);
  // Starts the backward pass, whose inputs follow the graph's own.
  void turn_back();
  View given_gradient(int64_t index);

  // These copy a view that does not already lie so.
  View as_rows(const View&);
  View as_plain(const View&);
  View as_dense(const View&, const Order& order);
  View as_images(int value);  // later readers get the copy too
  View copied(const View&, const Order& order);

  // `views` lists all that the step touches, with its output first. Its label is the op's name and
  // that output's shape, until the caller changes the entry.
  Plan::Entry& add_step(Step, const std::vector<View>& views, double multiply_adds = 0);
  void add_copy(const View& from, const View& to);
  void add_fill(double value, const View& to);

 private:
  View add_buffer(Type, const Dims& dims, const Order& order, Buffer::Home, int64_t place = 0);
  const Value& value(int index) const { return graph_.values[index]; }

  const Graph& graph_;
  Plan& plan_;
  const Node* node_ = nullptr;
  std::vector<View> views_, reserved_;  // reserved: a concat's space, before the concat is planned
  std::vector<int> unread_;
  std::vector<const Node*> concat_of_;
  std::vector<int> pending_reads_;  // for each buffer
};

// Such as "conv3x3 1x16x8x8".
std::string labelled(std::string_view name, const Dims& dims);

}  // namespace paddle_ext::network
