// Boxes through Paddle's own ops, for devices without a kernel of ours: core/box_math.h applied to
// whole tensors, a slab of rows at a time.
#pragma once

#include <limits>
#include <utility>

#include "ops/boxes/backend.h"

namespace paddle_ext::ops::box_composed {

using paddle_ext::operator+;

// Always [batch, first set, second set], with 1 where it does not vary.
struct Array {
  Tensor tensor;
};

inline Array operator+(const Array& a, const Array& b) { return {api::add(a.tensor, b.tensor)}; }
inline Array operator-(const Array& a, const Array& b) {
  return {api::subtract(a.tensor, b.tensor)};
}
inline Array operator*(const Array& a, const Array& b) {
  return {api::multiply(a.tensor, b.tensor)};
}
inline Array operator/(const Array& a, const Array& b) { return {api::divide(a.tensor, b.tensor)}; }
inline Array operator<(const Array& a, const Array& b) {
  return {api::less_than(a.tensor, b.tensor)};
}
// Paddle's equal has a tolerance of 1e-8, which would take a small area for zero.
inline Array operator==(const Array& a, const Array& b) {
  return {
      api::logical_and(api::less_equal(a.tensor, b.tensor), api::less_equal(b.tensor, a.tensor))};
}
inline Array lesser(const Array& a, const Array& b) { return {api::minimum(a.tensor, b.tensor)}; }
inline Array greater(const Array& a, const Array& b) { return {api::maximum(a.tensor, b.tensor)}; }
inline Array arctangent(const Array& a) { return {api::atan(a.tensor)}; }

inline Array constant(const Array& like, double number) {
  return {api::full({1, 1, 1}, number, like.tensor.dtype(), like.tensor.place())};
}

inline Tensor expanded(const Tensor& x, const Dims& dims) {
  return x.shape() == dims ? x : api::expand(x, dims);
}

inline Array choose(const Array& condition, const Array& a, const Array& b) {
  Dims dims = condition.tensor.shape();
  for (int axis = 0; axis < 3; ++axis) {
    dims[axis] = std::max({dims[axis], a.tensor.dims()[axis], b.tensor.dims()[axis]});
  }
  return {api::where(expanded(condition.tensor, dims), expanded(a.tensor, dims),
                     expanded(b.tensor, dims))};
}

#include "core/box_math.h"

// A set broadcast over the batch, as [batches, boxes, 4].
inline Tensor batched(const BoxShape& shape, const BoxSet& set, const Tensor& boxes) {
  if (set.batch == shape.batch) return api::reshape(boxes, {-1, set.count, 4});
  const Dims coordinates{set.count * 4};
  const Tensor flat = api::reshape(boxes, set.batch + coordinates);
  return api::reshape(api::expand(flat, shape.batch + coordinates), {-1, set.count, 4});
}

inline Tensor rows_of(const Tensor& x, int axis, int64_t begin, int64_t end) {
  if (begin == 0 && end == x.dims()[axis]) return x;
  return api::slice(x, {axis}, {begin}, {end}, {1}, {});
}

// Splits [batches, boxes, 4] into Arrays whose boxes run along `axis`.
inline Coordinates<Array> coordinates_of(const Tensor& boxes, int axis) {
  const Tensors c =
      api::split_with_num(axis == 1 ? boxes : api::transpose(boxes, {0, 2, 1}), 4, 3 - axis);
  return {{c[0]}, {c[1]}, {c[2]}, {c[3]}};
}

// Calls body(own, others, begin, end) on slabs of one set, and joins each result along axis 1.
// The first set runs along axis 1 of every Array; so does the second when they are aligned.
template <class Body>
Tensors by_slabs(const BoxCall& call, bool of_first, const Body& body) {
  constexpr int64_t kPairsASlab = 1 << 20;
  const BoxShape& shape = call.shape;
  Tensor own = batched(shape, shape.first, call.boxes1);
  Tensor other = batched(shape, shape.second, call.boxes2);
  if (!of_first) std::swap(own, other);
  const int own_axis = of_first || shape.aligned ? 1 : 2,
            other_axis = shape.aligned ? 1 : 3 - own_axis;
  const Box<Array> others = make_box(coordinates_of(other, other_axis), call.options);

  const int64_t count = own.dims()[1];
  const int64_t slab =
      shape.aligned ? count : std::max<int64_t>(kPairsASlab / (other.numel() / 4), 1);
  std::vector<Tensors> parts;
  for (int64_t begin = 0; begin < count; begin += slab) {
    const int64_t end = std::min(begin + slab, count);
    const Tensors results =
        body(coordinates_of(rows_of(own, 1, begin, end), own_axis), others, begin, end);
    parts.resize(results.size());
    for (size_t i = 0; i < results.size(); ++i) parts[i].push_back(results[i]);
  }
  Tensors joined;
  for (const Tensors& part : parts)
    joined.push_back(part.size() == 1 ? part[0] : api::concat(part, 1));
  return joined;
}

inline Array compare(const BoxCall& call, const Coordinates<Array>& first,
                     const Box<Array>& second) {
  return similarity(make_box(first, call.options), second, call.options.mode,
                    call.options.anchored());
}

inline Tensor similarity(const BoxCall& call) {
  const Tensors out =
      by_slabs(call, true, [&](const auto& first, const auto& second, int64_t, int64_t) {
        return Tensors{compare(call, first, second).tensor};
      });
  return api::reshape(out[0], call.shape.output_dims());
}

inline Tensors match(const BoxCall& call) {
  const Tensors out =
      by_slabs(call, true, [&](const auto& first, const auto& second, int64_t, int64_t) {
        const Array values = compare(call, first, second);
        const Array lowest = constant(values, -4);  // below every similarity
        const Tensor ranked = choose(lowest < values, values, lowest).tensor;
        const Array best{api::max(ranked, {2}, true)}, index{api::argmax(ranked, 2, true)};
        const Array found = lowest < best;
        return Tensors{
            choose(found, best, constant(best, std::numeric_limits<double>::quiet_NaN())).tensor,
            choose(found, index, constant(index, -1)).tensor};
      });
  return {api::reshape(out[0], call.shape.row_dims()), api::reshape(out[1], call.shape.row_dims())};
}

inline Tensor gradient(const BoxCall& call, bool of_first, const Tensor& dy) {
  const BoxShape& shape = call.shape;
  const int axis = of_first || shape.aligned ? 1 : 2;
  const Tensor upstream = api::reshape(dy, {shape.batches(), shape.first.count, -1});
  return by_slabs(
      call, of_first, [&](const auto& own, const auto& others, int64_t begin, int64_t end) {
        const auto total = [&](const Array& pairs) {
          return Array{api::sum(pairs.tensor, {3 - axis}, pairs.tensor.dtype(), true)};
        };
        const Coordinates<Array> e =
            edge_gradients(make_box(own, call.options), others, call.options.mode, of_first,
                           Array{rows_of(upstream, axis, begin, end)});
        const Coordinates<Array> d = coordinate_gradients(
            own, {total(e.x0), total(e.y0), total(e.x1), total(e.y1)}, call.options);
        const Tensor stacked = api::stack({d.x0.tensor, d.y0.tensor, d.x1.tensor, d.y1.tensor}, 3);
        return Tensors{api::reshape(stacked, {shape.batches(), end - begin, 4})};
      })[0];
}

inline constexpr BoxBackend kBackend{similarity, match, gradient};

}  // namespace paddle_ext::ops::box_composed
