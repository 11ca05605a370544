// Picking elements by index, and finding the indices of the largest.
#pragma once

#include <cstring>
#include <numeric>

#include "cpu/scratch.h"
#include "network/ops/rules.h"

namespace paddle_ext::network::indexing {

// A dense tensor of indices into an axis of `size`.
struct Indices {
  View view;
  int64_t size;
  bool counts_from_end;  // whether a negative index does
  std::string owner;

  Indices(const Site& at, Layout& layout, const View& given, int64_t size)
      : view(layout.as_plain(given)),
        size(size),
        counts_from_end(at.node.integer("wraps")),
        owner(message(at.node.op->name, " ", at.graph.values[at.node.results[0]].name)) {}

  int64_t at(const Buffers& buffers, int64_t place) const {
    const int64_t index = view.type == Type::kInt32 ? view.data<int32_t>(buffers)[place]
                                                    : view.data<int64_t>(buffers)[place];
    const int64_t least = counts_from_end ? -size : 0;
    require(index >= least && index < size, owner, ": an index must lie in [", least, ", ", size,
            "), got ", index);
    return index < 0 ? index + size : index;
  }
};

inline char* bytes_at(const View& view, const Buffers& buffers, int64_t element) {
  return static_cast<char*>(buffers[view.buffer]) + (view.offset + element) * bytes_of(view.type);
}

inline View dense_result(const Site& at, Layout& layout) {
  return layout.temporary(at.result(), plain_order(at.result().size()), at.result_type());
}

inline Shapes gather_shape(const Site& at) {
  const Dims& x = at.input(0);
  const auto axis = x.begin() + axis_of(x, at.node.integer("axis"));
  return Dims(x.begin(), axis) + at.input(1) + Dims(axis + 1, x.end());
}

inline Views gather(const Site& at, Layout& layout) {
  const View x = layout.as_plain(layout.input(0)), out = dense_result(at, layout);
  const auto axis = at.input(0).begin() + at.node.integer("axis");
  const Indices indices(at, layout, layout.input(1), *axis);
  const int64_t length = count_elements({axis + 1, at.input(0).end()}),
                count = indices.view.count();
  const Step step = [=](const Buffers& buffers) {
    in_parallel(out.count() / length, kMove * out.count(), [&](Range rows) {
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        const int64_t source = row / count * indices.size + indices.at(buffers, row % count);
        std::memcpy(bytes_at(out, buffers, row * length), bytes_at(x, buffers, source * length),
                    length * bytes_of(x.type));
      }
    });
  };
  layout.add_step(step, {out, x, indices.view});
  return out;
}

// Along the last axis. The other axes broadcast.
inline Shapes take_along_shape(const Site& at) {
  const Dims &x = at.input(0), &index = at.input(1);
  require(!x.empty() && x.size() == index.size(), "the shapes ", x, " and ", index,
          " must have one rank");
  return broadcast({x.begin(), x.end() - 1}, {index.begin(), index.end() - 1}) + Dims{index.back()};
}

inline Views take_along(const Site& at, Layout& layout) {
  Dims dims = at.result();
  dims.back() = at.input(0).back();
  const View x = layout.input(0).broadcast(dims), out = dense_result(at, layout);
  const Indices indices(at, layout, layout.input(1).broadcast(out.dims), dims.back());
  const Step step = [=](const Buffers& buffers) {
    const int64_t count = out.dims.back();
    with_type(x.type, [&](auto zero) {
      for (int64_t row = 0, rows = out.count() / count; row < rows; ++row) {
        const auto* from = x.data<decltype(zero)>(buffers);
        for (int64_t axis = dims.size() - 1, rest = row; axis-- > 0; rest /= dims[axis])
          from += rest % dims[axis] * x.steps[axis];
        for (int64_t i = row * count; i < (row + 1) * count; ++i)
          out.data<decltype(zero)>(buffers)[i] = from[indices.at(buffers, i) * x.steps.back()];
      }
    });
  };
  layout.add_step(step, {out, x, indices.view});
  return out;
}

inline Shapes top_shape(const Site& at) {
  Dims dims = rows_shape(at)[0];
  require(at.size(1) >= 0 && at.size(1) <= dims.back(), "k must lie in [0, ", dims.back(),
          "], got ", at.size(1));
  require(at.result_type() == Type::kInt64, "its result is int64");
  dims.back() = at.size(1);
  return dims;
}

// Along the last axis, the best first. Of equals the earlier wins, and NaN is the largest.
inline Views top(const Site& at, Layout& layout) {
  const View x = layout.as_rows(layout.input(0)), out = dense_result(at, layout);
  const Step step = [=, is_least = at.node.integer("least")](const Buffers& buffers) {
    const int64_t length = x.dims[1], count = out.dims.back();
    in_parallel(x.dims[0], 2 * kMove * x.count(), [&](Range rows) {
      const cpu::Scratch<int64_t> order(count > 1 ? length : 0);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        const float* const values = x.matrix(buffers).row(row);
        const auto beats = [=](int64_t i, int64_t j) {
          const float a = values[is_least ? j : i], b = values[is_least ? i : j];
          return a > b || (a != a && b == b);
        };
        int64_t* const best = out.data<int64_t>(buffers) + row * count;
        if (count == 1) {
          int64_t found = 0;
          for (int64_t i = 1; i < length; ++i) found = beats(i, found) ? i : found;
          *best = found;
        } else {
          std::iota(order.data(), order.data() + length, 0);
          std::partial_sort_copy(
              order.data(), order.data() + length, best, best + count,
              [&](int64_t i, int64_t j) { return beats(i, j) || (i < j && !beats(j, i)); });
        }
      }
    });
  };
  layout.add_step(step, {out, x});
  return out;
}

inline constexpr Op kOps[] = {
    {"gather", "xi>x", "axis:n wraps:b", gather_shape, gather},
    {"take_along", "xi>x", "wraps:b", take_along_shape, take_along},
    {"top", "ts>i", "least:b", top_shape, top},
};

}  // namespace paddle_ext::network::indexing
