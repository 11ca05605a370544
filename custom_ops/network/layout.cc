#include "network/layout.h"

namespace paddle_ext::network {

Layout::Layout(const Graph& graph, const std::vector<Dims>& dims, Plan& plan)
    : graph_(graph),
      dims_(dims),
      plan_(plan),
      views_(dims.size()),
      reserved_(dims.size()),
      reads_(dims.size()),
      unread_(dims.size()),
      reader_(dims.size(), -1),
      concat_of_(dims.size(), -1) {
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    if (node.is_size()) continue;
    for (int input : node.inputs) {
      ++reads_[input];
      reader_[input] = index;
      if (node.op == Op::kConcat) concat_of_[input] = index;
    }
  }
}

void Layout::bind(int value, const View& view) {
  views_[value] = view;
  pending_reads_[view.buffer] += unread_[value] = reads_[value];
  if (reserved_[value].exists()) --pending_reads_[reserved_[value].buffer];
}

bool Layout::is_expiring(const View& view) const {
  return plan_.buffers[view.buffer].home == Buffer::kArena && pending_reads_[view.buffer] == 1;
}

View Layout::add_buffer(const Dims& dims, const Order& order, Buffer::Home home, int64_t place) {
  plan_.buffers.push_back({home, place, count_elements(dims)});
  pending_reads_.push_back(0);
  return View::dense(plan_.buffers.size() - 1, dims, order);
}

// Only along the innermost axis, where a part keeps evenly spaced rows.
View Layout::allocate(int value, const Order& order) {
  if (reserved_[value].exists()) return reserved_[value];
  std::vector<int> nest{value};  // each is a part of the next, a concat
  for (int concat; !reserved_[nest.back()].exists() && (concat = concat_of_[nest.back()]) >= 0;) {
    const View& space = reserved_[concat];
    const bool fits = !space.exists() || space.transposed(order).as_rows();
    if (graph_.nodes[concat].integer(0) != order.back() || !fits) break;
    nest.push_back(concat);
  }
  View view = reserved_[nest.back()];
  if (!view.exists()) {
    Dims dims = dims_[nest.back()];
    const bool is_image = order == kChannelsLast && dims[2] * dims[3] > 1;
    const int64_t channels = is_image ? std::exchange(dims[1], cpu::pixel_step_for(dims[1])) : 0;
    view = is_image ? add_buffer(dims, order).sliced(1, 0, channels) : add_buffer(dims, order);
  }
  for (; nest.size() > 1; nest.pop_back()) {
    const int concat = nest.back(), part = nest.end()[-2], axis = order.back();
    if (!reserved_[concat].exists()) ++pending_reads_[view.buffer];
    reserved_[concat] = view;
    int64_t first = 0;
    for (const int* input = graph_.nodes[concat].inputs.data(); *input != part; ++input)
      first += dims_[*input][axis];
    view = view.sliced(axis, first, dims_[part][axis]);
  }
  return view;
}

View Layout::allocate_like(int value, std::initializer_list<View> operands) {
  const View* largest = operands.begin();
  for (const View& operand : operands) {
    const bool is_whole = operand.dims == dims_[value] && !operand.repeats_elements();
    if (is_whole && concat_of_[value] < 0 && is_expiring(operand)) return operand;
    if (operand.count() > largest->count()) largest = &operand;
  }
  return allocate(value, largest->broadcast(dims_[value]).order());
}

View Layout::copied(const View& view, const Order& order) {
  const View copy = add_buffer(view.dims, order);
  add_copy(view, copy);
  return copy;
}

View Layout::as_rows(const View& view) {
  const std::optional<View> rows = view.as_rows();
  return rows ? *rows : *copied(view, plain_order(view.dims.size())).as_rows();
}

View Layout::as_images(int value) {
  View& view = views_[value];
  if (!view.transposed(kChannelsLast).as_rows()) {
    pending_reads_[view.buffer] -= unread_[value];
    view = copied(view, kChannelsLast);
    pending_reads_[view.buffer] += unread_[value];
  }
  return view;
}

void Layout::add_step(const std::string& label, Step step, std::initializer_list<View> views,
                      double multiply_adds) {
  plan_.steps.push_back({std::move(step), "", 0, 0});
  extend_step(label, views, multiply_adds);
}

void Layout::extend_step(const std::string& label, std::initializer_list<View> views,
                         double multiply_adds) {
  Plan::Entry& step = plan_.steps.back();
  step.label += (step.label.empty() ? "" : ", ") + label;
  for (size_t axis = 0; axis < views.begin()->dims.size(); ++axis) {
    step.label += (axis ? 'x' : ' ') + std::to_string(views.begin()->dims[axis]);
  }
  step.multiply_adds += multiply_adds;
  for (const View& view : views) {
    if (!view.exists()) continue;
    Buffer& buffer = plan_.buffers[view.buffer];
    buffer.last_step = plan_.steps.size() - 1;
    if (buffer.first_step < 0) buffer.first_step = buffer.last_step;
    step.bytes += std::min(view.count(), buffer.size) * sizeof(float);
  }
}

void Layout::add_copy(const View& from, const View& to) {
  if (to.count() > 0 && !(from == to)) add_step("copy", map_step({}, from, to), {to, from});
}

}  // namespace paddle_ext::network
