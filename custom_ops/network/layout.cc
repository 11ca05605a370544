#include "network/layout.h"

#include "core/memory.h"

namespace paddle_ext::network {

std::string labelled(std::string_view name, const Dims& dims) {
  std::string label(name);
  for (size_t axis = 0; axis < dims.size(); ++axis)
    label += (axis ? 'x' : ' ') + std::to_string(dims[axis]);
  return label;
}

Layout::Layout(const Graph& graph, Plan& plan)
    : graph_(graph),
      plan_(plan),
      views_(graph.values.size()),
      reserved_(graph.values.size()),
      unread_(graph.count_reads()),
      concat_of_(graph.values.size()) {
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (!node->op->is(Op::kJoins)) continue;
    for (int input : node->inputs) concat_of_[input] = &*node;
  }
}

void Layout::finish(const Views& results) {
  for (size_t i = 0; i < node_->results.size(); ++i) {
    const int made = node_->results[i];
    views_[made] = results.at(i);
    pending_reads_[results[i].buffer] += unread_[made];
    if (reserved_[made].exists()) --pending_reads_[reserved_[made].buffer];
  }
  node_->for_each_read([&](int read) {
    if (views_[read].exists()) --unread_[read], --pending_reads_[views_[read].buffer];
  });
}

void Layout::finish_empty() {
  std::vector<View> results;
  for (int made : node_->results) {
    results.push_back(
        temporary(value(made).dims, plain_order(value(made).dims.size()), value(made).type));
  }
  finish(Views(results));
}

bool Layout::is_expiring(const View& view) const {
  return plan_.buffers[view.buffer].home == Buffer::kArena && pending_reads_[view.buffer] == 1;
}

View Layout::add_buffer(Type type, const Dims& dims, const Order& order, Buffer::Home home,
                        int64_t place) {
  plan_.buffers.push_back({home, place, count_elements(dims) * bytes_of(type)});
  pending_reads_.push_back(0);
  return View::dense(plan_.buffers.size() - 1, type, dims, order);
}

View Layout::temporary(const Dims& dims, const Order& order, Type type) {
  return add_buffer(type, dims, order, Buffer::kArena);
}

View Layout::given_input() {
  const int made = node_->results[0];
  const auto place = std::find(graph_.inputs.begin(), graph_.inputs.end(), made);
  return add_buffer(value(made).type, value(made).dims, plain_order(value(made).dims.size()),
                    Buffer::kInput, place - graph_.inputs.begin());
}

View Layout::saved(const View& view) {
  Buffer& buffer = plan_.buffers[view.buffer];
  if (buffer.home == Buffer::kArena) buffer.home = Buffer::kSaved;
  return view;
}

void Layout::turn_back() {
  plan_.turn = plan_.steps.size(), plan_.first_gradient = plan_.outputs.size();
}

View Layout::given_gradient(int64_t index) {
  const Dims& dims = value(node_->results[0]).dims;
  return add_buffer(Type::kFloat32, dims, plain_order(dims.size()), Buffer::kInput,
                    graph_.inputs.size() + index);
}

View Layout::constant(int64_t offset) {
  const Value& made = value(node_->results[0]);
  return add_buffer(made.type, made.dims, plain_order(made.dims.size()), Buffer::kWeights, offset);
}

// A result that is already dense and row-major, and alone in its buffer, is computed straight into
// the caller's tensor. Any other is copied there.
void Layout::give_output(const View& x) {
  const int64_t index = plan_.outputs.size();
  const Order order = plain_order(x.dims.size());
  plan_.outputs.push_back({x.type, x.dims});
  require_room(x.dims, bytes_of(x.type), host_memory_bytes(), "use a smaller batch");
  Buffer& buffer = plan_.buffers[x.buffer];
  if (buffer.home == Buffer::kArena && buffer.bytes == x.count() * bytes_of(x.type) &&
      x == View::dense(x.buffer, x.type, x.dims, order)) {
    buffer.home = Buffer::kOutput, buffer.place = index;
  } else {
    add_copy(x, add_buffer(x.type, x.dims, order, Buffer::kOutput, index));
  }
}

// A result is written straight into a concat only if that joins along the innermost axis, since a
// slice of that axis still has evenly spaced rows, as the kernels need.
View Layout::result(const Order& order, size_t index) {
  const int made = node_->results[index];
  if (reserved_[made].exists()) return reserved_[made];
  std::vector<int> nest{made};  // each is a part of the next, a concat's result
  for (const Node* concat;
       !reserved_[nest.back()].exists() && (concat = concat_of_[nest.back()]);) {
    const View& space = reserved_[concat->results[0]];
    const bool fits = !space.exists() || space.transposed(order).as_rows();
    if (concat->integer("axis") != order.back() || !fits) break;
    nest.push_back(concat->results[0]);
  }
  View view = reserved_[nest.back()];
  if (!view.exists()) {
    Dims dims = value(nest.back()).dims;
    const bool is_image = order == kChannelsLast && dims[2] * dims[3] > 1;
    const int64_t channels = is_image ? std::exchange(dims[1], cpu::pixel_step_for(dims[1])) : 0;
    view = temporary(dims, order, value(made).type);
    if (is_image) view = view.sliced(1, 0, channels);
  }
  for (; nest.size() > 1; nest.pop_back()) {
    const int whole = nest.back(), part = nest.end()[-2], axis = order.back();
    if (!reserved_[whole].exists()) ++pending_reads_[view.buffer];
    reserved_[whole] = view;
    int64_t first = 0;
    for (const int* input = concat_of_[part]->inputs.data(); *input != part; ++input)
      first += value(*input).dims[axis];
    view = view.sliced(axis, first, value(part).dims[axis]);
  }
  return view;
}

View Layout::plain_result(size_t index) {
  return result(plain_order(value(node_->results[index]).dims.size()), index);
}

View Layout::result_like(std::initializer_list<View> operands) {
  const Value& made = value(node_->results[0]);
  const View* largest = operands.begin();
  for (const View& operand : operands) {
    const bool is_whole =
        operand.dims == made.dims && operand.type == made.type && !operand.repeats_elements();
    if (is_whole && !concat_of_[node_->results[0]] && is_expiring(operand)) return operand;
    if (operand.count() > largest->count()) largest = &operand;
  }
  return result(largest->broadcast(made.dims).order());
}

View Layout::copied(const View& view, const Order& order) {
  const View copy = temporary(view.dims, order, view.type);
  add_copy(view, copy);
  return copy;
}

View Layout::as_plain(const View& view) { return as_dense(view, plain_order(view.dims.size())); }

View Layout::as_dense(const View& view, const Order& order) {
  View dense = View::dense(view.buffer, view.type, view.dims, order);
  dense.offset = view.offset;
  return view == dense ? dense : copied(view, order);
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

Plan::Entry& Layout::add_step(Step step, const std::vector<View>& views, double multiply_adds) {
  std::string names;
  for (const Node& leader : node_->leaders) (names += value(leader.results[0]).name) += ' ';
  names += value(node_->results.empty() ? node_->inputs[0] : node_->results[0]).name;
  double bytes = 0;
  for (const View& view : views) {
    if (!view.exists()) continue;
    Buffer& buffer = plan_.buffers[view.buffer];
    buffer.last_step = plan_.steps.size();
    if (buffer.first_step < 0) buffer.first_step = buffer.last_step;
    bytes += std::min(view.count() * bytes_of(view.type), buffer.bytes);
  }
  return plan_.steps.emplace_back(Plan::Entry{
      std::move(step), labelled(node_->op->name, views[0].dims), names, multiply_adds, bytes});
}

void Layout::add_copy(const View& from, const View& to) {
  if (to.count() > 0 && !(from == to))
    add_step(copy_step(from, to), {to, from}).label = labelled("copy", to.dims);
}

void Layout::add_fill(double value, const View& to) {
  if (to.count() > 0) add_step(fill_step(value, to), {to}).label = labelled("fill", to.dims);
}

}  // namespace paddle_ext::network
