// Batch norm in its parts, and the gradients of norms, activations and softmax.
#pragma once

#include <cmath>

#include "cpu/norm/rows.h"
#include "network/ops/trained/operands.h"

namespace paddle_ext::network::trained {

inline Shapes moments_shape(const Site& at) { return Dims{2, images_in(at)[1]}; }

inline Views moments(const Site& at, Layout& layout) {
  const View z = rows_at(at, layout, 0, true), out = dense_result(at, layout, 0);
  const Step step = [=](const Buffers& buffers) {
    cpu::ChannelSums sums(kParts, z.dims[1]);
    in_parts(z, [&](int64_t part, Range rows) {
      cpu::add_moments(z.matrix(buffers).from(rows.begin, 0), {rows.size(), z.dims[1]},
                       sums.of_part(part));
    });
    sums.write_moments(z.dims[0], out.data(buffers));
  };
  layout.add_step(step, {out, z});
  return out;
}

// Inputs: the batch's moments, the scale, the bias, the running mean and variance, and how many
// numbers each channel has. With moments, it updates the running statistics in place. Without, it
// normalises by them.
inline Shapes coefficients_shape(const Site& at) {
  const Dims& each = at.input(1);
  require(each.size() == 1 && each == at.input(2) && each == at.input(3) && each == at.input(4),
          "a norm's parameters must be vectors of one size");
  require(at.input(0) == kAbsent || at.input(0) == Dims{2, each[0]}, "x must have the norm's ",
          each[0], " channels, got ", at.input(0).back());
  return Dims{cpu::kCoefficientRows, each[0]};
}

inline Views coefficients(const Site& at, Layout& layout) {
  std::vector<View> views{dense_result(at, layout, 0)};
  for (size_t i = 0; i < 5; ++i) views.push_back(vector_at(at, layout, i));
  const Step step = [views, count = at.size(5), old = at.node.number("momentum"),
                     epsilon = at.node.number("epsilon")](const Buffers& buffers) {
    const int64_t channels = views[0].dims[1];
    const cpu::Matrix out = views[0].matrix(buffers);
    const float *const moments = data_of(views[1], buffers), *const scale = views[2].data(buffers),
                       *const bias = views[3].data(buffers);
    float *const means = views[4].data(buffers), *const variances = views[5].data(buffers);
    for (int64_t c = 0; c < channels; ++c) {
      if (moments && count <= 1) {  // Paddle then hands x on as it is
        for (int row = 0; row < cpu::kCoefficientRows; ++row) out.at(row, c) = row == cpu::kGainRow;
        continue;
      }
      const double mean = moments ? moments[c] : means[c],
                   variance = moments ? moments[channels + c] : variances[c];
      const double inverse = 1 / std::sqrt(variance + epsilon);
      out.at(cpu::kMeanRow, c) = mean, out.at(cpu::kGainRow, c) = scale[c] * inverse;
      out.at(cpu::kShiftRow, c) = bias[c], out.at(cpu::kInverseRow, c) = inverse;
      if (moments)
        means[c] = old * means[c] + (1 - old) * mean,
        variances[c] = old * variances[c] + (1 - old) * variance;
    }
  };
  layout.add_step(step, views);
  return views[0];
}

inline Shapes normalise_shape(const Site& at) {
  check_rows_of(at.input(1), cpu::kCoefficientRows, images_in(at)[1]);
  return at.input(0);
}

inline Views normalise(const Site& at, Layout& layout) {
  const View z = rows_at(at, layout, 0, true), k = vector_at(at, layout, 1),
             out = layout.result(kChannelsLast);
  const auto kernel = [k, f = function_of(at.node)](const Buffers& buffers, cpu::Matrix from,
                                                    cpu::Matrix to, cpu::Extent extent) {
    cpu::normalise({data_of(k, buffers), f}, from, to, extent);
  };
  layout.add_step(by_rows(z, rows_of(out, true), kMove, kernel), {out, z, k});
  return out;
}

// Inputs: z, its norm's coefficients, and da. Results: du, and the gradients of the norm's bias and
// scale. Without coefficients it is a plain activation, and z may have any rank.
inline Shapes normalise_grad_shapes(const Site& at) {
  require(at.input(2) == at.input(0), "its gradient has another shape than its result");
  if (at.input(1) == kAbsent) return Shapes(std::vector<Dims>{at.input(0), kAbsent});
  return Shapes(std::vector<Dims>{normalise_shape(at)[0], Dims{2, at.input(0)[1]}});
}

inline Views normalise_grad(const Site& at, Layout& layout) {
  const View k = vector_at(at, layout, 1), dnorm = dense_result(at, layout, 1);
  const Order order = k.exists() ? kChannelsLast : layout.input(0).order();
  const auto rows_in = [&](View view) {
    view = view.transposed(order);
    return layout.as_rows(order.empty() ? view.broadcast({1}) : view);
  };
  const View z = k.exists() ? rows_at(at, layout, 0, true) : rows_in(layout.input(0)),
             da = rows_in(layout.input(2));
  const bool overwrites = da.buffer == layout.input(2).buffer && layout.is_expiring(da) &&
                          !layout.input(2).repeats_elements();
  const View out = overwrites ? layout.input(2) : layout.temporary(at.result(), order),
             du = rows_in(out);
  const Step step = [=, f = function_of(at.node)](const Buffers& buffers) {
    const cpu::Prologue prologue{data_of(k, buffers), f};
    cpu::ChannelSums sums(kParts, k.exists() ? z.dims[1] : 0);
    in_parts(z, [&](int64_t part, Range rows) {
      const auto own = [&](const View& view) { return view.matrix(buffers).from(rows.begin, 0); };
      cpu::pass_activation(prologue, own(z), own(da), own(du), {rows.size(), z.dims[1]},
                           sums.of_part(part));
    });
    sums.write_gradients(prologue, data_of(dnorm, buffers));
  };
  layout.add_step(step, {out, dnorm, z, k, da});
  return Views(std::vector<View>{out, dnorm});
}

// Inputs: du, and the three of a FollowingNorm. The result is dz.
inline Shapes norm_grad_shape(const Site& at) {
  FollowingNorm::check(at, 1, images_in(at));
  return at.input(0);
}

inline Views norm_grad(const Site& at, Layout& layout) {
  const View du = rows_at(at, layout, 0, true);
  const FollowingNorm norm(at, layout, 1);
  const View out = layout.result(kChannelsLast);
  const Step step = [=, dz = rows_of(out, true)](const Buffers& buffers) {
    const cpu::NormGradient gradient = norm.at(buffers);
    in_parts(du, [&](int64_t, Range rows) {
      const auto own = [&](const View& view) {
        return view.exists() ? view.matrix(buffers).from(rows.begin, 0) : cpu::Matrix{};
      };
      gradient.apply(own(du), own(norm.z), own(dz), {rows.size(), du.dims[1]});
    });
  };
  layout.add_step(step, {out, du, norm.z, norm.coefficients, norm.gradients});
  return out;
}

// Inputs: y, dy.
inline Shapes softmax_grad_shape(const Site& at) {
  require(at.input(1) == at.input(0), "its gradient has another shape than its result");
  return rows_shape(at);
}

inline Views softmax_grad(const Site& at, Layout& layout) {
  const View y = rows_at(at, layout, 0, false), dy = rows_at(at, layout, 1, false),
             out = layout.plain_result();
  const Step step = [=, dx = rows_of(out, false)](const Buffers& buffers) {
    in_parts(y, [&](int64_t, Range rows) {
      const auto own = [&](const View& view) { return view.matrix(buffers).from(rows.begin, 0); };
      cpu::softmax_backward(own(y), own(dy), own(dx), {rows.size(), y.dims[1]});
    });
  };
  layout.add_step(step, {out, y, dy});
  return out;
}

// Inputs: x, dy, the scale. Results: dx, and the gradients of the bias and the scale as two rows.
inline Shapes layer_norm_grad_shapes(const Site& at) {
  const Dims x = softmax_grad_shape(at)[0];
  require(at.input(2) == Dims{x.back()}, "the scale must have shape [", x.back(), "], got ",
          at.input(2));
  return Shapes(std::vector<Dims>{x, {2, x.back()}});
}

inline Views layer_norm_grad(const Site& at, Layout& layout) {
  const View x = rows_at(at, layout, 0, false), dy = rows_at(at, layout, 1, false),
             scale = vector_at(at, layout, 2);
  const View out = layout.plain_result(), dnorm = dense_result(at, layout, 1);
  const Step step = [=, dx = rows_of(out, false),
                     epsilon = at.node.number("epsilon")](const Buffers& buffers) {
    cpu::ChannelSums sums(kParts, x.dims[1]);
    in_parts(x, [&](int64_t part, Range rows) {
      const auto own = [&](const View& view) { return view.matrix(buffers).from(rows.begin, 0); };
      cpu::layer_norm_backward(own(x), scale.data(buffers), epsilon, own(dy), own(dx),
                               sums.of_part(part), {rows.size(), x.dims[1]});
    });
    sums.write_sums(dnorm.data(buffers), 2);
  };
  layout.add_step(step, {out, dnorm, x, dy, scale});
  return Views(std::vector<View>{out, dnorm});
}

}  // namespace paddle_ext::network::trained
