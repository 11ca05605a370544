// What the ops of a graph that trains share. An input that is absent, and a result that is not
// wanted, is an empty vector.
#pragma once

#include "cpu/training/rows.h"
#include "network/ops/rules.h"

namespace paddle_ext::network::trained {

inline const Dims kAbsent{0};

inline View vector_at(const Site& at, Layout& layout, size_t index) {
  return at.input(index) == kAbsent ? View{} : layout.as_plain(layout.input(index));
}

inline float* data_of(const View& view, const Buffers& buffers) {
  return view.exists() && view.dims != kAbsent ? view.data(buffers) : nullptr;
}

// A row for each pixel of an image, or along the last axis.
inline View rows_at(const Site& at, Layout& layout, size_t index, bool is_image) {
  if (!is_image) return layout.as_rows(layout.input(index));
  return *layout.as_images(at.node.inputs[index]).transposed(kChannelsLast).as_rows();
}

inline View rows_of(const View& made, bool is_image) {
  return made.dims == kAbsent ? View{}
                              : *(is_image ? made.transposed(kChannelsLast) : made).as_rows();
}

inline cpu::Matrix matrix_of(const View& rows, const Buffers& buffers) {
  return rows.exists() ? rows.matrix(buffers) : cpu::Matrix{};
}

inline View dense_result(const Site& at, Layout& layout, size_t index) {
  return layout.temporary(at.result(index), plain_order(at.result(index).size()));
}

inline void check_rows_of(const Dims& given, int64_t rows, int64_t channels) {
  require(given == kAbsent || given == Dims{rows, channels}, "x must have the norm's ",
          given.back(), " channels, got ", channels);
}

// The attribute "function" lists its choices in the order of Function::Kind.
inline Function function_of(const Node& node) {
  const auto kind = node.integer("function") > Function::kGelu
                        ? Function::kTanh
                        : Function::Kind(node.integer("function"));
  return {kind, float(node.number("slope")), float(node.number("offset")),
          float(node.number("low")), float(node.number("high"))};
}

// The batch norm that follows a layer, whose backward pass turns du into dz. It takes three of a
// node's inputs, from `first` on: the norm's input z, its coefficients, and the gradients of its
// bias and scale. Where there is no norm, the coefficients are absent.
struct FollowingNorm {
  View z, coefficients, gradients;
  int64_t count = 0;

  static void check(const Site& at, size_t first, const Dims& du) {
    if (at.input(first + 1) == kAbsent) return;
    require(at.input(first) == du && du.size() == 4 && at.input(first + 2) != kAbsent,
            "a norm's input and gradient differ in shape");
    check_rows_of(at.input(first + 1), cpu::kCoefficientRows, du[1]);
    check_rows_of(at.input(first + 2), 2, du[1]);
  }

  FollowingNorm(const Site& at, Layout& layout, size_t first)
      : coefficients(vector_at(at, layout, first + 1)),
        gradients(vector_at(at, layout, first + 2)) {
    if (!coefficients.exists()) return;
    z = rows_at(at, layout, first, true);
    count = at.node.integer("uses_batch") && z.dims[0] > 1 ? z.dims[0] : 0;
  }

  cpu::NormGradient at(const Buffers& buffers) const {
    return z.exists() ? cpu::NormGradient(coefficients.data(buffers), gradients.data(buffers),
                                          z.dims[1], count)
                      : cpu::NormGradient();
  }
};

// Calls body(part, its rows) in parallel. The number of parts is fixed, so that sums kept for each
// part do not depend on the number of threads.
constexpr int64_t kParts = 16;
inline void in_parts(const View& rows, Callback<void(int64_t, Range)> body) {
  in_parallel(kParts, 2 * kMove * rows.count(), [&](Range parts) {
    for (int64_t part = parts.begin; part < parts.end; ++part)
      body(part, share({0, rows.dims[0]}, part, kParts));
  });
}

}  // namespace paddle_ext::network::trained
