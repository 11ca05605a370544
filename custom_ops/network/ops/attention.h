// Attention. Its inputs are q, k and v, as the two products take them, and last any masks.
#pragma once

#include "cpu/dense/attention.h"
#include "network/ops/products.h"

namespace paddle_ext::network::attention {

using products::matmul::matrix_in;

// Those of the scores, whose masks start at an input.
inline Dims score_dims(const Site& at, size_t first_mask) {
  constexpr size_t kMost = cpu::Attention::kMostMasks;
  require(at.node.inputs.size() <= first_mask + kMost, "it takes at most ", kMost, " masks");
  Dims dims = products::matmul::product_dims(at.input(0), at.input(1));
  for (size_t i = first_mask; i < at.node.inputs.size(); ++i) dims = broadcast(dims, at.input(i));
  const Dims out = products::matmul::product_dims(dims, at.input(2));
  return Dims(out.begin(), out.end() - 1) + Dims{dims.back()};
}

inline Dims with_last(Dims dims, int64_t size) {
  dims.back() = size;
  return dims;
}

// The same order, but with one axis innermost. Heads then go back between the tokens with no copy.
inline Order order_like(const View& view, int64_t innermost) {
  Order order = view.order();
  std::stable_partition(order.begin(), order.end(),
                        [&](int64_t axis) { return axis != innermost; });
  return order;
}

// A node's operands, broadcast to every head.
class Heads {
 public:
  Heads(const Site& at, Layout& layout, size_t first_mask)
      : scores(score_dims(at, first_mask)),
        q(layout.input(0).broadcast(with_last(scores, at.input(0).back()))),
        k(layout.input(1).broadcast(batch() + Dims{q.dims.back(), scores.back()})),
        v(layout.input(2).broadcast(batch() + Dims{scores.back(), at.input(2).back()})),
        count_(count_elements(batch())),
        scale_(at.node.number("scale")),
        causal_(at.input(1).back() == 1 ? 0 : at.node.number("causal")),
        is_one_query_(at.input(0).end()[-2] == 1),
        replacing_(at.node.integer("replacing")) {
    for (size_t i = first_mask; i < at.node.inputs.size(); ++i) {
      const View& mask = layout.input(i);
      const bool suits = mask.dims.empty() || mask.dims.back() == 1 || mask.steps.back() <= 1;
      masks_.push_back((suits ? mask : layout.as_plain(mask)).broadcast(scores));
    }
  }

  int64_t count() const { return count_; }
  int64_t queries() const { return scores.end()[-2]; }
  double multiply_adds() const {
    return double(count()) * queries() * scores.back() * (q.dims.back() + v.dims.back());
  }
  std::vector<View> views() const { return std::vector<View>{q, k, v, kept} + masks_; }

  cpu::Attention at(const Buffers& buffers, int64_t head) const {
    const auto own = [&](const View& view) { return matrix_in(view, buffers, head); };
    cpu::Attention one{queries(),
                       scores.back(),
                       q.dims.back(),
                       v.dims.back(),
                       own(q),
                       own(k),
                       own(v),
                       scale_,
                       causal_,
                       is_one_query_,
                       {},
                       kept.exists() ? own(kept) : cpu::Matrix{},
                       gain};
    for (size_t i = 0; i < masks_.size(); ++i)
      one.masks[i] = {own(masks_[i]), bool(replacing_ >> i & 1)};
    return one;
  }

  Dims scores;
  View q, k, v;
  View kept;  // dropout's bits, in training
  float gain = 1;

 private:
  Dims batch() const { return {scores.begin(), scores.end() - 2}; }

  int64_t count_;
  float scale_, causal_;
  bool is_one_query_;
  int64_t replacing_;
  std::vector<View> masks_;
};

// `statistics` need not exist.
inline View add_forward(Layout& layout, const Heads& heads, cpu::Precision narrowest,
                        const View& statistics) {
  const View out = layout.result(order_like(heads.q, heads.scores.size() - 1));
  if (out.count() == 0) return out;
  if (heads.scores.back() == 0) return layout.add_fill(0, out), out;
  const Step step = [=](const Buffers& buffers) {
    in_parallel(heads.count() * heads.queries(), heads.multiply_adds(), [&](Range items) {
      for_each_group(items, heads.queries(), [&](int64_t head, Range queries) {
        heads.at(buffers, head)
            .forward(queries, narrowest, matrix_in(out, buffers, head),
                     statistics.exists() ? matrix_in(statistics, buffers, head) : cpu::Matrix{});
      });
    });
  };
  layout.add_step(step, std::vector<View>{out, statistics} + heads.views(), heads.multiply_adds());
  return out;
}

inline Dims output_dims(const Site& at, size_t first_mask) {
  const Dims scores = score_dims(at, first_mask);
  require(at.input(0).back() > 0, "its heads have no width: q has shape ", at.input(0));
  return with_last(scores, at.input(2).back());
}

inline Shapes shape(const Site& at) { return output_dims(at, 3); }

inline Views plan(const Site& at, Layout& layout) {
  return add_forward(layout, Heads(at, layout, 3), cpu::Precision(at.node.integer("precision")),
                     {});
}

#define PADDLE_EXT_ATTENTION "scale:f causal?f replacing?n"

inline constexpr Op kOps[] = {
    {"attention", "tttt*>t", PADDLE_EXT_ATTENTION " precision?float32|int16", shape, plan},
};

}  // namespace paddle_ext::network::attention
