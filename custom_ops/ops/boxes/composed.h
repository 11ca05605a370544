// Boxes through Paddle's own ops, for devices without a kernel of ours: the maths in core/ applied
// to whole tensors, a slab of rows at a time.
#pragma once

#include <limits>
#include <utility>

#include "ops/boxes/array.h"
#include "ops/boxes/backend.h"

namespace paddle_ext::ops::box_composed {

using paddle_ext::operator+;

// A set broadcast over the batch, as [batches, boxes, numbers].
inline Tensor batched(const BoxShape& shape, const BoxSet& set, const Tensor& boxes) {
  if (set.batch == shape.batch) return api::reshape(boxes, {-1, set.count, shape.numbers});
  const Dims coordinates{set.count * shape.numbers};
  const Tensor flat = api::reshape(boxes, set.batch + coordinates);
  return api::reshape(api::expand(flat, shape.batch + coordinates), {-1, set.count, shape.numbers});
}

inline Tensor rows_of(const Tensor& x, int axis, int64_t begin, int64_t end) {
  if (begin == 0 && end == x.dims()[axis]) return x;
  return api::slice(x, {axis}, {begin}, {end}, {1}, {});
}

// The first number of every box, the second, and so on.
using Numbers = std::vector<Array>;

// Splits [batches, boxes, numbers] into Arrays whose boxes run along `axis`.
inline Numbers numbers_of(const Tensor& boxes, int axis) {
  const Tensors parts = api::split_with_num(axis == 1 ? boxes : api::transpose(boxes, {0, 2, 1}),
                                            boxes.dims()[2], 3 - axis);
  return {parts.begin(), parts.end()};
}

inline Box<Array> upright(const Numbers& n, const BoxCall& call) {
  return make_box<Array>({n[0], n[1], n[2], n[3]}, call.options);
}

inline Quad<Array> hull_of(const Numbers& numbers) {
  Array sources[4];
  return make_quad(numbers.data(), sources);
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
  const Numbers others = numbers_of(other, other_axis);

  const int64_t count = own.dims()[1];
  const int64_t slab =
      shape.aligned ? count : std::max<int64_t>(kPairsASlab / (other.numel() / shape.numbers), 1);
  std::vector<Tensors> parts;
  for (int64_t begin = 0; begin < count; begin += slab) {
    const int64_t end = std::min(begin + slab, count);
    const Tensors results =
        body(numbers_of(rows_of(own, 1, begin, end), own_axis), others, begin, end);
    parts.resize(results.size());
    for (size_t i = 0; i < results.size(); ++i) parts[i].push_back(results[i]);
  }
  Tensors joined;
  for (const Tensors& part : parts)
    joined.push_back(part.size() == 1 ? part[0] : api::concat(part, 1));
  return joined;
}

inline Array compare(const BoxCall& call, const Numbers& first, const Numbers& second) {
  const BoxMode mode = call.options.mode;
  switch (call.options.format) {
    case BoxFormat::kCxcywha:
      return rotated_similarity(make_rectangle(first.data()), make_rectangle(second.data()), mode);
    case BoxFormat::kQuad:
      return rotated_similarity(hull_of(first), hull_of(second), mode);
    default:
      return similarity(upright(first, call), upright(second, call), mode, call.options.anchored());
  }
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

// One slab's part in the gradient of its set.
struct SlabGradient {
  const BoxCall& call;
  bool of_first;
  const Numbers &own, &others;
  Array upstream;
  int partner_axis;

  Array total(const Array& pairs) const {
    return {api::sum(pairs.tensor, {partner_axis}, pairs.tensor.dtype(), true)};
  }

  Numbers of_upright() const {
    const Coordinates<Array> e = edge_gradients(upright(own, call), upright(others, call),
                                                call.options.mode, of_first, upstream);
    const Coordinates<Array> d = coordinate_gradients<Array>(
        {own[0], own[1], own[2], own[3]}, {total(e.x0), total(e.y0), total(e.x1), total(e.y1)},
        call.options);
    return {d.x0, d.y0, d.x1, d.y1};
  }

  Numbers of_rotated() const {
    const Array value = of_first ? compare(call, own, others) : compare(call, others, own);
    Point<Array> d[4];
    const auto sum_corners = [&](const Quad<Array>& a, const Quad<Array>& b) {
      corner_gradients(a, b, call.options.mode, of_first, value, upstream, d);
      for (Point<Array>& corner : d) corner = {total(corner.x), total(corner.y)};
    };
    Numbers result(own.size());
    if (call.options.format == BoxFormat::kQuad) {
      Array sources[4];
      sum_corners(make_quad(own.data(), sources), hull_of(others));
      number_gradients(sources, d, result.data());
    } else {
      const Rectangle<Array> boxes = make_rectangle(own.data());
      sum_corners(outline(boxes), outline(make_rectangle(others.data())));
      number_gradients(boxes, d, result.data());
    }
    return result;
  }
};

inline Tensor gradient(const BoxCall& call, bool of_first, const Tensor& dy) {
  const BoxShape& shape = call.shape;
  const int axis = of_first || shape.aligned ? 1 : 2;
  const Tensor upstream = api::reshape(dy, {shape.batches(), shape.first.count, -1});
  return by_slabs(
      call, of_first, [&](const auto& own, const auto& others, int64_t begin, int64_t end) {
        const SlabGradient slab{call,    of_first, own, others, rows_of(upstream, axis, begin, end),
                                3 - axis};
        Tensors parts;
        for (const Array& d : call.options.rotated() ? slab.of_rotated() : slab.of_upright()) {
          parts.push_back(d.tensor);
        }
        return Tensors{
            api::reshape(api::stack(parts, 3), {shape.batches(), end - begin, shape.numbers})};
      })[0];
}

inline constexpr BoxBackend kBackend{similarity, match, gradient};

}  // namespace paddle_ext::ops::box_composed
