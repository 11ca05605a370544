// Picking elements by index, and finding the indices of the largest.
#pragma once

#include "cpu/logic/indexing.h"
#include "network/ops/rules.h"

namespace paddle_ext::network::indexing {

// A dense tensor of indices.
struct Indices {
  View view;
  cpu::IndexRules rules;

  Indices(const Site& at, Layout& layout, const View& given, bool wraps)
      : view(layout.as_plain(given)), rules{view.type == Type::kInt64, wraps, at.title()} {}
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

// Each `depth` indices in a row pick a slice of x, along as many axes from `axis` on.
inline View gathered(const Site& at, Layout& layout, int64_t axis, int64_t depth) {
  const View x = layout.as_plain(layout.input(0)), out = dense_result(at, layout);
  const Indices indices(at, layout, layout.input(1), at.node.integer("wraps"));
  const auto first = at.input(0).begin() + axis;
  const Dims sizes(first, first + depth);
  const int64_t length = count_elements({first + depth, at.input(0).end()}),
                choices = count_elements(sizes), count = indices.view.count() / depth,
                bytes = length * bytes_of(x.type);
  const Step step = [=](const Buffers& buffers) {
    in_parallel(out.count() / length, kMove * out.count(), [&](Range items) {
      for_each_group(items, count, [&](int64_t outer, Range own) {
        cpu::gather({bytes_at(x, buffers, outer * choices * length), bytes, bytes}, sizes,
                    indices.rules, bytes_at(indices.view, buffers, own.begin * depth), own.size(),
                    bytes_at(out, buffers, (outer * count + own.begin) * length));
      });
    });
  };
  layout.add_step(step, {out, x, indices.view});
  return out;
}

inline Views gather(const Site& at, Layout& layout) {
  return gathered(at, layout, at.node.integer("axis"), 1);
}

inline Shapes gather_nd_shape(const Site& at) {
  const Dims &x = at.input(0), &index = at.input(1);
  require(!index.empty() && index.back() > 0 && index.back() <= int64_t(x.size()),
          "indices of shape ", index, " cannot pick from shape ", x);
  return Dims(index.begin(), index.end() - 1) + Dims(x.begin() + index.back(), x.end());
}

inline Views gather_nd(const Site& at, Layout& layout) {
  return gathered(at, layout, 0, at.input(1).back());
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
  const Indices indices(at, layout, layout.input(1).broadcast(out.dims), at.node.integer("wraps"));
  const Step step = [=, sizes = Dims{dims.back()}](const Buffers& buffers) {
    const int64_t count = out.dims.back(), bytes = bytes_of(x.type);
    in_parallel(out.count() / count, kMove * out.count(), [&](Range rows) {
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        int64_t first = 0;
        for (int64_t axis = dims.size() - 1, rest = row; axis-- > 0; rest /= dims[axis])
          first += rest % dims[axis] * x.steps[axis];
        cpu::gather({bytes_at(x, buffers, first), bytes, x.steps.back() * bytes}, sizes,
                    indices.rules, bytes_at(indices.view, buffers, row * count), count,
                    bytes_at(out, buffers, row * count));
      }
    });
  };
  layout.add_step(step, {out, x, indices.view});
  return out;
}

inline Shapes one_hot_shape(const Site& at) { return at.input(0) + Dims{at.size(1)}; }

inline Views one_hot(const Site& at, Layout& layout) {
  const Indices indices(at, layout, layout.input(0), false);
  const View out = dense_result(at, layout);
  const Step step = [=](const Buffers& buffers) {
    const int64_t classes = out.dims.back();
    in_parallel(indices.view.count(), out.count(), [&](Range rows) {
      cpu::one_hot(indices.rules, bytes_at(indices.view, buffers, rows.begin),
                   {rows.size(), classes}, out.data(buffers) + rows.begin * classes);
    });
  };
  layout.add_step(step, {out, indices.view});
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

// Of an axis that lies across the memory, such as the channels of NCHW images.
inline View best_in_place(const Site& at, Layout& layout, cpu::Ranking ranking) {
  const Order order = layout.input(0).order();
  const View x = layout.as_dense(layout.input(0), order),
             out = layout.temporary(at.result(), order, Type::kInt64);
  const Step step = [=](const Buffers& buffers) {
    const int64_t length = x.dims.back(), lanes = x.steps.back();
    by_planes(x, [&](int64_t plane, Range own) {
      cpu::find_best_rows(ranking, {x.data(buffers) + plane * length * lanes + own.begin, lanes},
                          {length, own.size()},
                          out.data<int64_t>(buffers) + plane * lanes + own.begin);
    });
  };
  layout.add_step(step, {out, x});
  return out;
}

// Along the last axis.
inline Views top(const Site& at, Layout& layout) {
  const cpu::Ranking ranking{bool(at.node.integer("least")), bool(at.node.integer("skips_nan"))};
  if (at.size(1) == 1 && layout.input(0).steps.back() > 1 && at.input(0).back() <= INT32_MAX)
    return best_in_place(at, layout, ranking);
  const View x = layout.as_rows(layout.input(0)), out = dense_result(at, layout);
  const Step step = [=](const Buffers& buffers) {
    const int64_t count = out.dims.back();
    in_parallel(x.dims[0], 2 * kMove * x.count(), [&](Range rows) {
      cpu::find_top(ranking, x.matrix(buffers).from(rows.begin, 0), {rows.size(), x.dims[1]}, count,
                    out.data<int64_t>(buffers) + rows.begin * count);
    });
  };
  layout.add_step(step, {out, x});
  return out;
}

inline constexpr Op kOps[] = {
    {"gather", "xi>x", "axis:n wraps:b", gather_shape, gather},
    {"gather_nd", "xi>x", "wraps:b", gather_nd_shape, gather_nd},
    {"take_along", "xi>x", "wraps:b", take_along_shape, take_along},
    {"one_hot", "is>t", "", one_hot_shape, one_hot},
    {"top", "ts>i", "least:b skips_nan?b", top_shape, top},
};

}  // namespace paddle_ext::network::indexing
