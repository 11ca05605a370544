// The loops that steps are made of. No view that they take is empty.
#pragma once

#include <array>
#include <functional>

#include "core/callback.h"
#include "core/function.h"
#include "cpu/threads.h"
#include "network/view.h"

namespace paddle_ext::network {

using Step = std::function<void(const Buffers&)>;

// Rough scalar operations for an element that is moved once, as in_parallel counts them.
constexpr double kMove = 4;

using cpu::in_parallel;

// Loops over a few views of one shape, in the order of the first one's memory. Axes that lie end to
// end in all of them are merged, and the innermost two are left to a kernel.
class Nest {
 public:
  static constexpr size_t kMostViews = 4;

  // A part of each view. The first one's column_step is 1.
  struct Block {
    cpu::Extent extent;
    std::array<cpu::MatrixOf<char>, kMostViews> parts;  // with steps in elements
    std::array<Type, kMostViews> types;

    template <class T = float>
    cpu::MatrixOf<T> of(size_t view) const {
      check_element<T>(types[view]);
      const auto& part = parts[view];
      return {reinterpret_cast<T*>(part.data), part.row_step, part.column_step};
    }
    template <class Body>
    void for_each_element(const Body& body) const {
      for (int64_t row = 0; row < extent.rows; ++row) {
        for (int64_t column = 0; column < extent.columns; ++column) body(row, column);
      }
    }
  };

  Nest(std::initializer_list<View> views);

  // Blocks are small enough that a second pass finds them in cache. `cost` is an element's.
  void run(const Buffers&, double cost, Callback<void(const Block&)> body) const;

 private:
  struct Place {
    int buffer;
    Type type;
    int64_t offset, element_bytes;
  };
  struct Axis {
    int64_t size;
    std::array<int64_t, kMostViews> steps;
  };
  std::vector<Place> places_;
  std::vector<Axis> axes_;
};

// These take views of any layout, and of one shape. Only the first is for float32 alone.
Step map_step(const Function&, const View& x, const View& out);
Step copy_step(const View& x, const View& out);
Step fill_step(double value, const View& out);

// For views from View::as_rows. `kernel(buffers, x, out, extent)` makes some of them.
template <class Kernel>
Step by_rows(const View& x, const View& out, double cost, Kernel kernel) {
  return [=](const Buffers& buffers) {
    in_parallel(x.dims[0], cost * x.count(), [&](Range rows) {
      kernel(buffers, x.matrix(buffers).from(rows.begin, 0),
             out.matrix(buffers).from(rows.begin, 0), cpu::Extent{rows.size(), x.dims[1]});
    });
  };
}

}  // namespace paddle_ext::network
