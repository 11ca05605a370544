// Decides where each value of a graph lies while a plan is made, and records the plan's steps.
#pragma once

#include "network/plan.h"

namespace paddle_ext::network {

class Layout {
 public:
  Layout(const Graph&, const std::vector<Dims>& dims, Plan&);

  // The view of a value that has been planned; one that does not exist for any other.
  const View& operator[](int value) const { return views_[value]; }
  // The only node that reads a value, or -1.
  int sole_reader(int value) const { return reads_[value] == 1 ? reader_[value] : -1; }

  void bind(int value, const View&);
  // Ends one read of a value.
  void release(int value) { --unread_[value], --pending_reads_[views_[value].buffer]; }
  // Whether nothing but the read in progress needs the view's buffer.
  bool is_expiring(const View&) const;

  View add_buffer(const Dims& dims, const Order& order, Buffer::Home = Buffer::kArena,
                  int64_t place = 0);
  // Space for a value: inside the concat that reads it, if the order allows.
  View allocate(int value, const Order& order);
  // The same for an elementwise result, which may overwrite an expiring operand.
  View allocate_like(int value, std::initializer_list<View> operands);

  // These copy a view that does not already lie so.
  View copied(const View&, const Order& order);
  View as_rows(const View&);
  View as_images(int value);  // later readers get the copy too

  // `views` lists all that the step touches, with its output first.
  void add_step(const std::string& label, Step, std::initializer_list<View> views,
                double multiply_adds = 0);
  void extend_step(const std::string& label, std::initializer_list<View> views,
                   double multiply_adds);
  void add_copy(const View& from, const View& to);

 private:
  const Graph& graph_;
  const std::vector<Dims>& dims_;
  Plan& plan_;
  std::vector<View> views_, reserved_;  // reserved: a concat's space, before the concat is planned
  std::vector<int> reads_, unread_, reader_, concat_of_;
  std::vector<int> pending_reads_;  // for each buffer
};

}  // namespace paddle_ext::network
