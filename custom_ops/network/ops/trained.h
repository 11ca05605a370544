// The ops of a graph that trains. Each process makes such a graph afresh, and never stores it.
#pragma once

#include "cpu/training/dropout.h"
#include "network/ops/trained/attention.h"
#include "network/ops/trained/grids.h"
#include "network/ops/trained/layers.h"
#include "network/ops/trained/norms.h"

namespace paddle_ext::network::trained {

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

#define PADDLE_EXT_FUNCTION                                                                   \
  "function?identity|clamp|hardsigmoid|hardswish|leaky_relu|sigmoid|swish|gelu|tanh slope?f " \
  "offset?f low?f high?f"
#define PADDLE_EXT_LAYER "strides?ww dilations?ww pads?wwww same?b groups?n " PADDLE_EXT_FUNCTION

inline constexpr Op kOps[] = {
    {"layer", "tttt>tt", PADDLE_EXT_LAYER " moments?b", layer_shapes, layer},
    {"layer_grad", "ttttttt>tttt", PADDLE_EXT_LAYER " uses_batch?b wants:bbb", layer_grad_shapes,
     layer_grad},
    {"moments", "t>t", "", moments_shape, moments},
    {"coefficients", "ttttts>t", "momentum:f epsilon:f", coefficients_shape, coefficients, nullptr,
     Op::kHasEffects},
    {"normalise", "tt>t", PADDLE_EXT_FUNCTION, normalise_shape, normalise},
    {"normalise_grad", "ttt>tt", PADDLE_EXT_FUNCTION, normalise_grad_shapes, normalise_grad},
    {"norm_grad", "tttt>t", "uses_batch:b", norm_grad_shape, norm_grad},
    {"softmax_grad", "tt>t", "", softmax_grad_shape, softmax_grad},
    {"layer_norm_grad", "ttt>tt", "epsilon:f", layer_norm_grad_shapes, layer_norm_grad},
    {"grid_sample_grad", "ttt>tt", "align_corners:b", grid_sample_grad_shapes, grid_sample_grad},
    {"dropout_mask", "s*>t", "rate:f gain:f", sizes_shape, dropout_mask, nullptr, Op::kHasEffects},
    {"dropout_bits", "ss*>t", "rate:f", dropout_bits_shape, dropout_bits, nullptr, Op::kHasEffects},
    {"attend", "ttttt*>tt", PADDLE_EXT_ATTENTION " gain:f", attend_shapes, attend},
    {"attend_grad", "tttttttt*>ttt", PADDLE_EXT_ATTENTION " gain:f", attend_grad_shapes,
     attend_grad},
    {"turn", ">", "", no_shapes, turn, nullptr, Op::kTurns},
    {"upstream", "s*>t", "index:n", sizes_shape, upstream},
};

#undef PADDLE_EXT_LAYER
#undef PADDLE_EXT_FUNCTION

}  // namespace paddle_ext::network::trained
