// What normalises each row: softmax and layer norm, along the last axis.
#pragma once

#include <cmath>

#include "cpu/elementwise/elementwise.h"
#include "cpu/norm/rows.h"
#include "cpu/scratch.h"
#include "network/ops/rules.h"

namespace paddle_ext::network::norms {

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

// x - peak + log(the peak's probability), which keeps its digits where a probability is tiny.
inline Views log_softmax(const Site&, Layout& layout) {
  return each_row(layout, 7 * kMove, {},
                  [](const Buffers&, cpu::Matrix x, cpu::Matrix out, cpu::Extent extent) {
                    const cpu::Extent one{1, extent.columns};
                    const cpu::Scratch<float> probabilities(extent.columns);
                    for (int64_t row = 0; row < extent.rows; ++row) {
                      const cpu::Matrix from = x.from(row, 0), to = out.from(row, 0);
                      float peak, share;
                      cpu::softmax(from, {probabilities.data()}, one);
                      cpu::reduce_rows(cpu::Reduction::kMax, {probabilities.data()}, &share, one);
                      cpu::reduce_rows(cpu::Reduction::kMax, from, &peak, one);
                      cpu::combine(Operator::kSubtract, from, {&peak, 0, 0}, to, one);
                      cpu::apply({Function::kClamp, 1, 0, cpu::kLeastLogit, 0, 1, std::log(share)},
                                 to, to, one);
                    }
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
    {"log_softmax", "t>t", "", rows_shape, log_softmax},
    {"layer_norm", "ttt>t", "epsilon:f", layer_norm_shape, layer_norm},
};

}  // namespace paddle_ext::network::norms
