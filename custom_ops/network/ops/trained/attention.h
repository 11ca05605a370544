// Attention that trains. After q, k and v comes dropout's bits, which may be absent. Its gradient
// then takes both of its results and the upstream gradient. The masks are last, and get none.
#pragma once

#include "cpu/training/dropout.h"
#include "network/ops/attention.h"
#include "network/ops/trained/operands.h"

namespace paddle_ext::network::trained {

using attention::matrix_in;
using attention::with_last;

inline Shapes dropout_bits_shape(const Site& at) {
  const Dims dims = at.sizes_from(0);
  return with_last(dims, ceil_div(dims.back(), 32));
}

inline Views dropout_bits(const Site& at, Layout& layout) {
  const View out = dense_result(at, layout, 0);
  if (out.count() == 0) return out;
  const Step step = [out, rate = at.node.number("rate"),
                     columns = at.sizes_from(0).back()](const Buffers& buffers) {
    cpu::draw_bits(rate, out.data(buffers), {out.count() / out.dims.back(), columns});
  };
  layout.add_step(step, {out});
  return out;
}

inline attention::Heads heads_at(const Site& at, Layout& layout, size_t first_mask) {
  attention::Heads heads(at, layout, first_mask);
  if (const View bits = vector_at(at, layout, 3); bits.exists()) {
    heads.kept = bits.broadcast(with_last(heads.scores, bits.dims.back()));
    heads.gain = at.node.number("gain");
  }
  return heads;
}

inline Shapes attend_shapes(const Site& at) {
  const Dims out = attention::output_dims(at, 4);
  return Shapes({out, with_last(out, 2)});
}

inline Views attend(const Site& at, Layout& layout) {
  const View statistics = dense_result(at, layout, 1);
  return Views(
      {attention::add_forward(layout, heads_at(at, layout, 4), {}, statistics), statistics});
}

// Each is as large as its operand after broadcasting.
inline Shapes attend_grad_shapes(const Site& at) {
  const Dims scores = attention::score_dims(at, 7), batch(scores.begin(), scores.end() - 2);
  const int64_t depth = at.input(0).back(), keys = scores.back();
  return Shapes({with_last(scores, depth), batch + Dims{depth, keys},
                 batch + Dims{keys, at.input(2).back()}});
}

inline Views attend_grad(const Site& at, Layout& layout) {
  const attention::Heads heads = heads_at(at, layout, 7);
  const int64_t last = heads.scores.size() - 1;
  const auto like = [&](const View& operand, int64_t innermost) {
    return layout.temporary(operand.dims, attention::order_like(operand, innermost));
  };
  const View dq = like(heads.q, last), dk = like(heads.k, last - 1), dv = like(heads.v, last);
  const View &out = layout.input(4), &statistics = layout.input(5), &dy = layout.input(6);
  if (heads.multiply_adds() == 0 || out.count() == 0) {
    for (const View& gradient : {dq, dk, dv}) layout.add_fill(0, gradient);
    return Views({dq, dk, dv});
  }
  const Step step = [=](const Buffers& buffers) {
    in_parallel(heads.count(), 2.5 * heads.multiply_adds(), [&](Range some) {
      for (int64_t head = some.begin; head < some.end; ++head) {
        const auto own = [&](const View& view) { return matrix_in(view, buffers, head); };
        heads.at(buffers, head)
            .backward(own(out), own(statistics), own(dy), own(dq), own(dk), own(dv));
      }
    });
  };
  layout.add_step(step, std::vector<View>{dq, dk, dv, out, statistics, dy} + heads.views(),
                  2.5 * heads.multiply_adds());
  return Views({dq, dk, dv});
}

}  // namespace paddle_ext::network::trained
