// Boxes in SIMD lanes, and the operations on vectors that core/box_math.h asks for.

template <class V>
using Element = std::decay_t<decltype(std::declval<V>()[0])>;

template <class V>
PADDLE_EXT_INLINE V constant(V, double number) {
  return splat(Element<V>(number));
}

template <class V>
PADDLE_EXT_INLINE V choose(Mask<Element<V>> condition, V a, V b) {
  return condition ? a : b;
}

template <class V>
PADDLE_EXT_INLINE V lesser(V a, V b) {
  return a < b ? a : b;
}

template <class V>
PADDLE_EXT_INLINE V greater(V a, V b) {
  return a > b ? a : b;
}

template <class V>
V arctangent(V value) {
  for (int lane = 0; lane < kLanes<Element<V>>; ++lane) value[lane] = std::atan(value[lane]);
  return value;
}

#include "core/box_math.h"

template <class T>
using Boxes = Box<Vec<T>>;

// These three are out of line because each copy would be unrolled for every count of lanes.
template <class T>
[[gnu::noinline]] Vec<T> load_each(const T* from, int64_t step, int64_t count) {
  Vec<T> value{};
  for (int lane = 0; lane < std::min<int64_t>(count, kLanes<T>); ++lane) {
    value[lane] = from[lane * step];
  }
  return value;
}

template <class T>
[[gnu::noinline]] void store_each(T* to, int64_t step, int64_t count, Vec<T> value) {
  for (int lane = 0; lane < std::min<int64_t>(count, kLanes<T>); ++lane) {
    to[lane * step] = value[lane];
  }
}

template <class T>
[[gnu::noinline]] void load_few_boxes(const T* boxes, int64_t count, Vec<T>* coordinates) {
  rows_to_lanes(boxes, evenly_spaced<T>(4, count), 4, coordinates);
}

// Loads up to kLanes items. Spare lanes hold zeros.
template <class T>
PADDLE_EXT_INLINE Vec<T> load_strided(const T* from, int64_t step, int64_t count) {
  return step == 1 && count >= kLanes<T> ? load(from) : load_each(from, step, count);
}

template <class T>
PADDLE_EXT_INLINE void store_strided(T* to, int64_t step, int64_t count, Vec<T> value) {
  step == 1 && count >= kLanes<T> ? store(to, value) : store_each(to, step, count, value);
}

template <class T>
PADDLE_EXT_INLINE Coordinates<Vec<T>> load_coordinates(const T* boxes, int64_t count) {
  if (count < kLanes<T>) {
    Vec<T> few[4];
    load_few_boxes(boxes, count, few);
    return {few[0], few[1], few[2], few[3]};
  }
  Vec<T> c[4];
  rows_to_lanes(boxes, evenly_spaced<T>(4), 4, c);
  return {c[0], c[1], c[2], c[3]};
}

template <class T>
void store_coordinates(T* boxes, int64_t count, const Coordinates<Vec<T>>& c) {
  for (const Vec<T>& coordinate : {c.x0, c.y0, c.x1, c.y1})
    store_strided(boxes++, 4, count, coordinate);
}

template <class T>
[[gnu::noinline]] Boxes<T> load_boxes(const T* boxes, int64_t count, BoxOptions options) {
  return make_box(load_coordinates(boxes, count), options);
}

// One box in every lane. The compiler drops the fields that a mode does not read.
template <class V>
PADDLE_EXT_INLINE Box<V> spread(const Box<V>& boxes, int lane) {
  const auto one = [lane](const V& field) PADDLE_EXT_INLINE_LAMBDA {
    return splat(reinterpret_cast<const Element<V>*>(&field)[lane]);
  };
  const auto span = [&](const Span<V>& s) PADDLE_EXT_INLINE_LAMBDA {
    return Span<V>{one(s.anchor), one(s.low), one(s.high), one(s.size)};
  };
  return {span(boxes.x), span(boxes.y), one(boxes.poison), one(boxes.area), one(boxes.angle)};
}

// Consecutive boxes of one set, prepared once and small enough to stay in cache.
template <class T>
struct BoxChunk {
  static constexpr int64_t kCapacity = 2048;

  Range range;
  Scratch<Boxes<T>> vectors{kCapacity / kLanes<T>};

  // With `overlap_last`, a last partial vector steps back so that it ends with the set.
  BoxChunk(const T* set, int64_t count, int64_t begin, BoxOptions options, bool overlap_last)
      : range{begin, std::min(begin + kCapacity, count)} {
    for (int64_t next = begin; next < range.end; next += kLanes<T>) {
      const int64_t at =
          overlap_last ? std::min(next, std::max<int64_t>(count - kLanes<T>, 0)) : next;
      vectors[(next - begin) / kLanes<T>] = load_boxes(set + 4 * at, count - at, options);
    }
  }

  PADDLE_EXT_INLINE Boxes<T> spread_box(size_t index) const {
    return spread(vectors[index / kLanes<T>], index % kLanes<T>);
  }
};
