// Where a tensor's elements lie. Transposes, slices and most reshapes only make a new View.
#pragma once

#include <optional>

#include "core/error.h"
#include "cpu/strided.h"
#include "network/types.h"

namespace paddle_ext::network {

// The start of each buffer, in one run.
using Buffers = std::vector<void*>;

// Axes from the outermost in memory to the innermost.
using Order = Dims;
inline const Order kChannelsLast{0, 2, 3, 1};
Order plain_order(size_t rank);

struct View {
  int buffer = -1;
  Type type = Type::kFloat32;
  int64_t offset = 0;  // in elements, as the steps are
  Dims dims, steps;

  static View dense(int buffer, Type, const Dims& dims, const Order& order);

  bool exists() const { return buffer >= 0; }
  template <class T = float>
  T* data(const Buffers& buffers) const {
    check_element<T>(type);
    return static_cast<T*>(buffers[buffer]) + offset;
  }
  int64_t count() const;
  Order order() const;
  bool repeats_elements() const;
  // Whether both name the same elements. Steps along an axis of size 1 mean nothing.
  bool operator==(const View& other) const;

  View transposed(const Order& order) const;
  View sliced(size_t axis, int64_t first, int64_t count, int64_t step = 1) const;
  View broadcast(const Dims& to) const;
  // Empty if no steps can express it.
  std::optional<View> reshaped(const Dims& to) const;
  // As [rows, last axis] with the columns side by side, if it lies so.
  std::optional<View> as_rows() const;

  // Of a View from as_rows.
  cpu::Matrix matrix(const Buffers& buffers) const { return {data(buffers), steps[0]}; }
};

}  // namespace paddle_ext::network
