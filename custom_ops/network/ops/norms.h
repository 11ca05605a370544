// What normalises each row: softmax and layer norm, along the last axis.
#pragma once

#include "cpu/norm/rows.h"
#include "network/ops/rules.h"

namespace paddle_ext::network::norms {

inline Shapes rows_shape(const Site& at) {
  axis_of(at.input(0), 0);
  return at.input(0);
}

// `kernel` is as by_rows takes it, and may write over its input. It also reads `others`.
template <class Kernel>
View each_row(Layout& layout, double cost, const std::vector<View>& others, const Kernel& kernel) {
  const View &source = layout.input(0), x = layout.as_rows(source);
  const bool overwrites =
      source.as_rows() && layout.is_expiring(source) && !source.repeats_elements();
  const View out = overwrites ? source : layout.plain_result();
  layout.add_step(by_rows(x, *out.as_rows(), cost, kernel), std::vector<View>{out, x} + others);
  return out;
}

inline Views softmax(const Site&, Layout& layout) {
  return each_row(layout, 4 * kMove, {},
                  [](const Buffers&, cpu::Matrix x, cpu::Matrix out, cpu::Extent extent) {
                    cpu::softmax(x, out, extent);
                  });
}

inline Shapes layer_norm_shape(const Site& at) {
  require(at.input(1).size() == 1 && at.input(1) == at.input(2),
          "its scale and bias must be alike");
  if (at.input(1)[0] != 1) check_rows(at.input(0), at.input(1)[0]);
  return rows_shape(at);
}

inline Views layer_norm(const Site& at, Layout& layout) {
  const Dims row{at.result().back()};
  const View scale = layout.as_rows(layout.input(1).broadcast(row)),
             bias = layout.as_rows(layout.input(2).broadcast(row));
  const float epsilon = at.node.number("epsilon");
  return each_row(layout, 2 * kMove, {scale, bias},
                  [=](const Buffers& buffers, cpu::Matrix x, cpu::Matrix out, cpu::Extent extent) {
                    cpu::layer_norm(x, scale.data(buffers), bias.data(buffers), epsilon, out,
                                    extent);
                  });
}

inline constexpr Op kOps[] = {
    {"softmax", "t>t", "", rows_shape, softmax},
    {"layer_norm", "tcc>t", "epsilon:f", layer_norm_shape, layer_norm},
};

}  // namespace paddle_ext::network::norms
