// The ops of a graph that trains: layers whose weights are inputs, batch norm, and their gradients.
// An input that is absent, and a result that is not wanted, is an empty vector.
//
// Such a graph is made afresh by each process, and is never stored.
#pragma once

#include "cpu/norm/rows.h"
#include "cpu/training/dropout.h"
#include "cpu/training/layer.h"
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

// The choices are in the order of Function::Kind.
#define PADDLE_EXT_FUNCTION                                                                   \
  "function?identity|clamp|hardsigmoid|hardswish|leaky_relu|sigmoid|swish|gelu|tanh slope?f " \
  "offset?f low?f high?f"

inline Function function_of(const Node& node) {
  const auto kind = node.integer("function") > Function::kGelu
                        ? Function::kTanh
                        : Function::Kind(node.integer("function"));
  return {kind, float(node.number("slope")), float(node.number("offset")),
          float(node.number("low")), float(node.number("high"))};
}

// Inputs: x, its norm's coefficients, and the weight, which for a linear layer has two axes.
inline cpu::TrainedLayer layer_at(const Site& at) {
  const Dims &x = at.input(0), &weight = at.input(2);
  const cpu::Prologue prologue{nullptr, function_of(at.node)};
  require(count_elements(weight) > 0 && (weight.size() == 2 || weight.size() == 4),
          "a weight cannot have shape ", weight);
  if (weight.size() == 2) {
    check_rows(x, weight[0]);
    require(at.input(1) == kAbsent, "a linear layer takes no norm");
    return cpu::TrainedLayer::linear(count_elements(x) / weight[0], weight[0], weight[1], nullptr,
                                     prologue);
  }
  const int64_t groups = at.node.integer("groups");
  require(groups > 0 && weight[0] % groups == 0 && images_in(at)[1] == weight[1] * groups,
          "x must have ", weight[1] * groups, " channels, got shape ", x);
  check_rows_of(at.input(1), cpu::kCoefficientRows, x[1]);
  const Dims &strides = at.node.integers("strides"), &dilations = at.node.integers("dilations");
  require(std::min({strides[0], strides[1], dilations[0], dilations[1]}) > 0,
          "a stride or a dilation is 0");
  const ConvOptions options = window_options(at.node, dilations, at.node.integer("same"));
  return {x[0],
          x[1],
          weight[0],
          groups,
          make_axis(0, x[2], weight[2], options),
          make_axis(1, x[3], weight[3], options),
          nullptr,
          false,
          prologue};
}

inline Dims output_of(const Site& at, const cpu::TrainedLayer& l) {
  if (!l.is_linear) return {l.batch, l.outputs, l.height.out, l.width.out};
  return Dims(at.input(0).begin(), at.input(0).end() - 1) + Dims{l.outputs};
}

inline void label(Plan::Entry& step, const cpu::TrainedLayer& l, const char* suffix) {
  const std::string kind =
      l.is_linear ? "linear"
                  : message(l.groups > 1 && l.groups == l.inputs ? "depthwise" : "conv",
                            l.height.taps, "x", l.width.taps);
  step.label = labelled(kind + suffix, {l.batch, l.inputs, l.outputs, l.height.out, l.width.out});
}

// The fourth input is the bias. Results: z, and its moments.
inline Shapes layer_shapes(const Site& at) {
  const cpu::TrainedLayer l = layer_at(at);
  require(at.input(3) == kAbsent || at.input(3) == Dims{l.outputs}, "the bias must have shape [",
          l.outputs, "], got ", at.input(3));
  return Shapes(std::vector<Dims>{output_of(at, l),
                                  at.node.integer("moments") ? Dims{2, l.outputs} : kAbsent});
}

inline Views layer(const Site& at, Layout& layout) {
  const cpu::TrainedLayer known = layer_at(at);
  const bool is_image = !known.is_linear;
  const View x = rows_at(at, layout, 0, is_image), coefficients = vector_at(at, layout, 1),
             weight = vector_at(at, layout, 2), bias = vector_at(at, layout, 3);
  const View z = is_image ? layout.result(kChannelsLast) : layout.plain_result(),
             moments = dense_result(at, layout, 1);
  const Step step = [=, rows = rows_of(z, is_image)](const Buffers& buffers) {
    cpu::TrainedLayer l = known;
    l.weights = weight.data(buffers), l.prologue.coefficients = data_of(coefficients, buffers);
    cpu::layer_forward(l, x.matrix(buffers), data_of(bias, buffers), rows.matrix(buffers),
                       data_of(moments, buffers));
  };
  label(layout.add_step(step, {z, moments, x, coefficients, weight, bias}, known.multiply_adds()),
        known, "");
  return Views(std::vector<View>{z, moments});
}

// What turns du into dz, from three inputs on: z, its norm's coefficients and their gradients.
struct NormBehind {
  View z, coefficients, gradients;
  int64_t count = 0;

  static void check(const Site& at, size_t first, const Dims& du) {
    if (at.input(first + 1) == kAbsent) return;
    require(at.input(first) == du && du.size() == 4 && at.input(first + 2) != kAbsent,
            "a norm's input and gradient differ in shape");
    check_rows_of(at.input(first + 1), cpu::kCoefficientRows, du[1]);
    check_rows_of(at.input(first + 2), 2, du[1]);
  }

  NormBehind(const Site& at, Layout& layout, size_t first)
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

// The fourth input is du, and then comes a NormBehind. Results: the gradients of x, of its norm, of
// the weight and of the bias. "wants" has the first's, the third's and the fourth's bit.
inline Shapes layer_grad_shapes(const Site& at) {
  const cpu::TrainedLayer l = layer_at(at);
  require(at.input(3) == output_of(at, l), "its gradient must have shape ", output_of(at, l),
          ", got ", at.input(3));
  NormBehind::check(at, 4, at.input(3));
  const auto wants = [&](int index) { return at.node.integer("wants", index); };
  return Shapes(std::vector<Dims>{wants(0) ? at.input(0) : kAbsent,
                                  wants(0) && at.input(1) != kAbsent ? Dims{2, l.inputs} : kAbsent,
                                  wants(1) ? at.input(2) : kAbsent,
                                  wants(2) ? Dims{l.outputs} : kAbsent});
}

inline Views layer_grad(const Site& at, Layout& layout) {
  const cpu::TrainedLayer known = layer_at(at);
  const bool is_image = !known.is_linear, wants_dx = at.node.integer("wants", 0),
             wants_dw = at.node.integer("wants", 1);
  const View coefficients = vector_at(at, layout, 1), weight = vector_at(at, layout, 2);
  const bool reads_x = wants_dw || coefficients.exists() || !known.prologue.function.is_identity();
  const View x = reads_x ? rows_at(at, layout, 0, is_image) : View{},
             du = rows_at(at, layout, 3, is_image);
  const NormBehind norm(at, layout, 4);
  const View dx = wants_dx && is_image ? layout.result(kChannelsLast) : dense_result(at, layout, 0);
  const View dnorm = dense_result(at, layout, 1), dweight = dense_result(at, layout, 2),
             dbias = dense_result(at, layout, 3);
  const Step step = [=, rows = rows_of(dx, is_image)](const Buffers& buffers) {
    cpu::TrainedLayer l = known;
    l.weights = weight.data(buffers), l.prologue.coefficients = data_of(coefficients, buffers);
    cpu::layer_backward(l, matrix_of(x, buffers),
                        {du.matrix(buffers), matrix_of(norm.z, buffers), norm.at(buffers)},
                        {matrix_of(rows, buffers), data_of(dweight, buffers),
                         data_of(dbias, buffers), data_of(dnorm, buffers)});
  };
  label(layout.add_step(step,
                        {dx, dnorm, dweight, dbias, x, coefficients, weight, du, norm.z,
                         norm.coefficients, norm.gradients},
                        (wants_dx + wants_dw) * known.multiply_adds()),
        known, "_grad");
  return Views(std::vector<View>{dx, dnorm, dweight, dbias});
}

// Calls body(part, its rows) for parts that the shape alone fixes.
constexpr int64_t kParts = 16;
inline void in_parts(const View& rows, Callback<void(int64_t, Range)> body) {
  in_parallel(kParts, 2 * kMove * rows.count(), [&](Range parts) {
    for (int64_t part = parts.begin; part < parts.end; ++part)
      body(part, share({0, rows.dims[0]}, part, kParts));
  });
}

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

// Inputs: the moments, if it uses the batch's; the scale, the bias, the running mean and variance,
// which it then updates in place; and how many numbers each channel has.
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

// The third input is da. Results: du, and the gradients of the norm. Without one, x has any rank.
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

// Inputs: du, and a NormBehind.
inline Shapes norm_grad_shape(const Site& at) {
  NormBehind::check(at, 1, images_in(at));
  return at.input(0);
}

inline Views norm_grad(const Site& at, Layout& layout) {
  const View du = rows_at(at, layout, 0, true);
  const NormBehind norm(at, layout, 1);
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

inline Shapes no_shapes(const Site&) { return Shapes(std::vector<Dims>{}); }

// The forward pass ends here. What follows may run later, any number of times.
inline Views turn(const Site&, Layout& layout) {
  layout.turn_back();
  return Views(std::vector<View>{});
}

inline Shapes sizes_shape(const Site& at) { return at.sizes_from(0); }

inline Views dropout_mask(const Site& at, Layout& layout) {
  const View out = dense_result(at, layout, 0);
  const Step step = [out, rate = at.node.number("rate"),
                     gain = at.node.number("gain")](const Buffers& buffers) {
    cpu::draw_mask(rate, gain, out.data(buffers), out.count());
  };
  layout.add_step(step, {out});
  return out;
}

inline Views upstream(const Site& at, Layout& layout) {
  return layout.given_gradient(at.node.integer("index"));
}

#define PADDLE_EXT_LAYER "strides?ww dilations?ww pads?wwww same?b groups?n " PADDLE_EXT_FUNCTION

inline constexpr Op kOps[] = {
    {"layer", "tttt>tt", PADDLE_EXT_LAYER " moments?b", layer_shapes, layer},
    {"layer_grad", "ttttttt>tttt", PADDLE_EXT_LAYER " uses_batch?b wants:bbb", layer_grad_shapes,
     layer_grad},
    {"moments", "t>t", "", moments_shape, moments},
    {"coefficients", "ttttts>t", "momentum:f epsilon:f", coefficients_shape, coefficients},
    {"normalise", "tt>t", PADDLE_EXT_FUNCTION, normalise_shape, normalise},
    {"normalise_grad", "ttt>tt", PADDLE_EXT_FUNCTION, normalise_grad_shapes, normalise_grad},
    {"norm_grad", "tttt>t", "uses_batch:b", norm_grad_shape, norm_grad},
    {"softmax_grad", "tt>t", "", softmax_grad_shape, softmax_grad},
    {"layer_norm_grad", "ttt>tt", "epsilon:f", layer_norm_grad_shapes, layer_norm_grad},
    {"dropout_mask", "s*>t", "rate:f gain:f", sizes_shape, dropout_mask},
    {"turn", ">", "", no_shapes, turn, nullptr, Op::kTurns},
    {"upstream", "s*>t", "index:n", sizes_shape, upstream},
};

#undef PADDLE_EXT_LAYER
#undef PADDLE_EXT_FUNCTION

}  // namespace paddle_ext::network::trained
