#include "network/view.h"

#include <numeric>

namespace paddle_ext::network {

Order plain_order(size_t rank) {
  Order order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

View View::dense(int buffer, Type type, const Dims& dims, const Order& order) {
  View view{buffer, type, 0, dims, Dims(dims.size())};
  int64_t step = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); step *= dims[*axis++])
    view.steps[*axis] = step;
  return view;
}

int64_t View::count() const {
  return std::accumulate(dims.begin(), dims.end(), int64_t{1}, std::multiplies<>());
}

// An axis that repeats or has one element could go anywhere, and goes outside.
Order View::order() const {
  const auto rank = [&](int64_t axis) {
    return dims[axis] > 1 && steps[axis] > 0 ? steps[axis] : INT64_MAX;
  };
  Order order = plain_order(dims.size());
  std::stable_sort(order.begin(), order.end(),
                   [&](int64_t a, int64_t b) { return rank(a) > rank(b); });
  return order;
}

bool View::repeats_elements() const {
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] > 1 && steps[axis] == 0) return true;
  }
  return false;
}

bool View::operator==(const View& other) const {
  if (buffer != other.buffer || offset != other.offset || dims != other.dims) return false;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] > 1 && steps[axis] != other.steps[axis]) return false;
  }
  return true;
}

View View::transposed(const Order& order) const {
  View view = *this;
  for (size_t i = 0; i < order.size(); ++i)
    view.dims[i] = dims[order[i]], view.steps[i] = steps[order[i]];
  return view;
}

View View::sliced(size_t axis, int64_t first, int64_t count, int64_t step) const {
  View view = *this;
  view.offset += count > 0 ? first * steps[axis] : 0;
  view.dims[axis] = count;
  if (count > 1) view.steps[axis] *= step;
  return view;
}

View View::broadcast(const Dims& to) const {
  View view{buffer, type, offset, to, Dims(to.size(), 0)};
  for (size_t i = 0; i < dims.size(); ++i) {
    if (dims[i] != 1) view.steps[to.size() - dims.size() + i] = steps[i];
  }
  return view;
}

// From the innermost axis out, each new axis takes its share of a run of evenly spaced elements.
std::optional<View> View::reshaped(const Dims& to) const {
  View view{buffer, type, offset, to, Dims(to.size(), 1)};
  if (count() == 0) return view;
  int64_t left = 1, step = 1;  // of the run
  size_t next = dims.size();
  for (size_t axis = to.size(); axis-- > 0;) {
    while (left % to[axis] != 0) {
      if (dims[--next] == 1) continue;
      if (left == 1) step = steps[next];
      if (steps[next] != left * step) return {};
      left *= dims[next];
    }
    view.steps[axis] = step;
    left /= to[axis], step *= to[axis];
  }
  return view;
}

std::optional<View> View::as_rows() const {
  const int64_t columns = dims.back();
  std::optional<View> rows = reshaped({count() / columns, columns});
  return rows && (columns == 1 || rows->steps[1] == 1) ? rows : std::nullopt;
}

}  // namespace paddle_ext::network
