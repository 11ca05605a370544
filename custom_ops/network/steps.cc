#include "network/steps.h"

#include <array>

#include "cpu/elementwise/elementwise.h"
#include "cpu/processor.h"
#include "cpu/threads.h"

namespace paddle_ext::network {
namespace {

using cpu::Extent;
using cpu::Matrix;

// Rough scalar operations for an element that is moved once, in the units of parallel_for.
constexpr double kMove = 4;

// Loops over up to three views of one shape, in the order of the first one's memory. Axes that lie
// end to end in all of them are merged, and the innermost two are left to a kernel.
class Nest {
 public:
  using Matrices = std::array<Matrix, 3>;

  Nest(std::initializer_list<View> views) {
    for (const View& view : views) places_.push_back({view.buffer, view.offset});
    const View& first = *views.begin();
    axes_.assign(2, {1, {}});
    for (int64_t index : first.order()) {
      Axis axis{first.dims[index], {}}, &outer = axes_.back();
      if (axis.size == 1) continue;
      bool adjoins = true;
      for (size_t i = 0; i < views.size(); ++i) {
        axis.steps[i] = views.begin()[i].steps[index];
        adjoins &= outer.steps[i] == axis.steps[i] * axis.size;
      }
      adjoins ? void(outer = {outer.size * axis.size, axis.steps}) : axes_.push_back(axis);
    }
    if (axes_.back().steps[0] != 1) axes_.push_back({1, {1, 1, 1}});
    // The second view's innermost axis becomes the rows, so that a kernel can transpose.
    const auto rows = axes_.end() - 2;
    const auto found =
        std::find_if(axes_.begin(), rows, [](const Axis& a) { return a.steps[1] == 1; });
    if (axes_.back().steps[1] > 1 && found != rows) std::iter_swap(found, rows);
  }

  // Calls body(matrices, extent) on blocks small enough that a second pass finds them in cache.
  void run(const Buffers& buffers, double cost,
           const std::function<void(const Matrices&, Extent)>& body) const {
    constexpr int64_t kBlockElements = 4096, kLeastRows = 16;
    const Axis &down = axes_.end()[-2], &across = axes_.back();
    const int64_t column_parts = ceil_div(across.size, kBlockElements);
    const int64_t row_parts =
        ceil_div(down.size, std::max(kBlockElements / across.size, kLeastRows));
    int64_t planes = 1;
    for (size_t i = 0; i + 2 < axes_.size(); ++i) planes *= axes_[i].size;
    const int64_t parts = row_parts * column_parts;
    in_parallel(planes * parts, cost * planes * down.size * across.size, [&](Range units) {
      for_each_group(units, parts, [&](int64_t plane, Range blocks) {
        Matrices whole;
        for (size_t i = 0; i < places_.size(); ++i) {
          whole[i] = {buffers[places_[i].first] + places_[i].second, down.steps[i],
                      across.steps[i]};
        }
        for (size_t axis = axes_.size() - 2; plane > 0; plane /= axes_[axis].size) {
          const int64_t index = plane % axes_[--axis].size;
          for (size_t i = 0; i < places_.size(); ++i) whole[i].data += index * axes_[axis].steps[i];
        }
        if (parts == 1) return body(whole, {down.size, across.size});
        for (int64_t block = blocks.begin; block < blocks.end; ++block) {
          const Range rows = share({0, down.size}, block / column_parts, row_parts);
          const Range columns = share({0, across.size}, block % column_parts, column_parts);
          Matrices part;
          for (size_t i = 0; i < places_.size(); ++i)
            part[i] = whole[i].from(rows.begin, columns.begin);
          body(part, {rows.size(), columns.size()});
        }
      });
    });
  }

 private:
  struct Axis {
    int64_t size;
    std::array<int64_t, 3> steps;
  };
  std::vector<std::pair<int, int64_t>> places_;
  std::vector<Axis> axes_;
};

// Where matrix `index` of a batch of them starts.
float* matrix_in(const View& view, const Buffers& buffers, int64_t index) {
  float* data = view.data(buffers);
  for (size_t axis = view.dims.size() - 2; axis-- > 0; index /= view.dims[axis]) {
    data += index % view.dims[axis] * view.steps[axis];
  }
  return data;
}

// `kernel(x's image, output row, where that row goes)` makes one row of an image.
Step row_by_row(const View& x, const View& out, double cost,
                std::function<void(cpu::Image, int64_t, Matrix)> kernel) {
  return [from = Images(x), to = Images(out), batch = x.dims[0], operations = cost * out.count(),
          kernel = std::move(kernel)](const Buffers& buffers) {
    in_parallel(batch * to.height, operations, [&](Range units) {
      for (int64_t unit = units.begin; unit < units.end; ++unit) {
        const int64_t image = unit / to.height, y = unit % to.height;
        kernel(from.at(buffers, image), y, {to.at(buffers, image).row(y), to.pixel_step});
      }
    });
  };
}

}  // namespace

void in_parallel(int64_t units, double operations, const std::function<void(Range)>& body) {
  cpu::parallel_for(units, operations, [&body](int64_t begin, int64_t end) {
    [[maybe_unused]] const cpu::FlushDenormals flushing;
    body({begin, end});
  });
}

Images::Images(const View& view) : buffer(view.buffer), offset(view.offset) {
  if (!view.exists()) return;
  channels = view.dims[1], height = view.dims[2], width = view.dims[3];
  pixel_step = view.transposed(kChannelsLast).as_rows().value().steps[0];
}

Step map_step(const Function& function, const View& x, const View& out) {
  return [function, nest = Nest{out, x}](const Buffers& buffers) {
    nest.run(buffers, kMove, [&](const Nest::Matrices& m, Extent extent) {
      const bool copies = function.is_identity() || m[1].column_step != 1;
      if (copies) cpu::copy(m[1], m[0], extent);
      if (!function.is_identity()) cpu::apply(function, m[copies ? 0 : 1], m[0], extent);
    });
  };
}

Step combine_step(Operator op, const Function& function, const View& a, const View& b,
                  const View& out) {
  return [op, function, nest = Nest{out, a, b}](const Buffers& buffers) {
    nest.run(buffers, kMove, [&](const Nest::Matrices& m, Extent extent) {
      cpu::combine(op, m[1], m[2], m[0], extent);
      if (!function.is_identity()) cpu::apply(function, m[0], m[0], extent);
    });
  };
}

Step fill_step(float value, const View& out) {
  return [value, nest = Nest{out}](const Buffers& buffers) {
    nest.run(buffers, kMove, [&](const Nest::Matrices& m, Extent extent) {
      for (int64_t row = 0; row < extent.rows; ++row)
        std::fill_n(m[0].row(row), extent.columns, value);
    });
  };
}

Step reduce_step(cpu::Reduction reduction, const View& x, const View& out) {
  View first = x;
  first.dims.pop_back(), first.steps.pop_back();
  return [reduction, nest = Nest{out, first}, count = x.dims.back(),
          step = x.steps.back()](const Buffers& buffers) {
    nest.run(buffers, kMove * count, [&](const Nest::Matrices& m, Extent extent) {
      for (int64_t row = 0; row < extent.rows; ++row) {
        float *const from = m[1].row(row), *const to = m[0].row(row);
        if (step == 1) {
          cpu::reduce_rows(reduction, {from, m[1].column_step}, to, {extent.columns, count});
        } else if (m[1].column_step == 1) {
          cpu::reduce_columns(reduction, {from, step}, to, {count, extent.columns});
        } else {
          for (int64_t i = 0; i < extent.columns; ++i) {
            cpu::reduce_columns(reduction, {&m[1].at(row, i), step}, to + i, {count, 1});
          }
        }
      }
    });
  };
}

Step softmax_step(const View& x, const View& out) {
  return [=](const Buffers& buffers) {
    in_parallel(x.dims[0], 4 * kMove * x.count(), [&](Range rows) {
      cpu::softmax(x.matrix(buffers).from(rows.begin, 0), out.matrix(buffers).from(rows.begin, 0),
                   {rows.size(), x.dims[1]});
    });
  };
}

Step layer_norm_step(const View& x, const View& scale, const View& bias, float epsilon,
                     const View& out) {
  return [=](const Buffers& buffers) {
    in_parallel(x.dims[0], 2 * kMove * x.count(), [&](Range rows) {
      cpu::layer_norm(x.matrix(buffers).from(rows.begin, 0), scale.data(buffers),
                      bias.data(buffers), epsilon, out.matrix(buffers).from(rows.begin, 0),
                      {rows.size(), x.dims[1]});
    });
  };
}

Step linear_step(const View& x, const cpu::PackedMatrix& matrix, const View& addend,
                 const Function& function, const View& out) {
  return [=, &matrix](const Buffers& buffers) {
    const cpu::Result result{out.matrix(buffers),
                             addend.exists() ? addend.matrix(buffers) : Matrix{}, function};
    // Threads share out whichever matrix is larger, and each reads all of the other.
    const Range rows{0, x.dims[0]}, panels = matrix.all_panels();
    const bool by_panels = matrix.columns() > rows.size();
    in_parallel((by_panels ? panels : rows).size(),
                (rows.size() + kMove) * matrix.depth() * matrix.columns(), [&](Range part) {
                  const Range own = by_panels ? rows : part;
                  cpu::multiply(x.matrix(buffers).from(own.begin, 0), own.size(), matrix,
                                by_panels ? part : panels, result.from(own.begin, 0));
                });
  };
}

Step matmul_step(const View& a, const View& b, const Function& function, const View& out) {
  return [=](const Buffers& buffers) {
    const int64_t rows = a.dims.end()[-2], depth = a.dims.back(), columns = b.dims.back();
    in_parallel(out.count() / columns, double(out.count()) * depth, [&](Range units) {
      cpu::PackedMatrix right(depth, columns);
      for_each_group(units, rows, [&](int64_t index, Range own) {
        const auto matrix = [&](const View& view) {
          return Matrix{matrix_in(view, buffers, index), view.steps.end()[-2]};
        };
        right.pack({matrix(b).data, matrix(b).row_step, b.steps.back()}, nullptr);
        cpu::multiply(matrix(a).from(own.begin, 0), own.size(), right, right.all_panels(),
                      {matrix(out).from(own.begin, 0), {}, function});
      });
    });
  };
}

Step pool_step(bool takes_max, const View& x, std::vector<cpu::Window> down,
               std::vector<cpu::Window> across, const View& out) {
  const double cost = kMove + down[0].inputs.size() * across[0].inputs.size();
  return row_by_row(x, out, cost,
                    [=, channels = x.dims[1]](cpu::Image image, int64_t y, Matrix to) {
                      cpu::pool_row(takes_max, image, channels, down[y], across, to);
                    });
}

Step resize_step(bool blends, const View& x, std::vector<cpu::Blend> down,
                 std::vector<cpu::Blend> across, const View& out) {
  return row_by_row(
      x, out, kMove, [=, channels = x.dims[1]](cpu::Image image, int64_t y, Matrix to) {
        (blends ? cpu::blend_row : cpu::pick_row)(image, channels, down[y], across, to);
      });
}

}  // namespace paddle_ext::network
