// The box kernels: similarity, best match and gradients.

#include "cpu/boxes/lanes.h"

constexpr double kOperationsPerPair = 16;
constexpr int64_t kRowsPerPass = 8192;  // so that a pass over one chunk takes milliseconds
constexpr int kResultLookahead = 1024;  // bytes

// Calls body(batch, rows) in parallel, for ranges that cover `count` rows of every batch.
template <class Body>
void for_rows(const BoxShape& shape, int64_t count, const Body& body) {
  const double pairs =
      double(shape.batches()) * shape.first.count * (shape.aligned ? 1 : shape.second.count);
  parallel_for(shape.batches() * count, pairs * kOperationsPerPair,
               [&](int64_t begin, int64_t end) {
                 for (; begin < end; begin += kRowsPerPass) {
                   for_each_group({begin, std::min(begin + kRowsPerPass, end)}, count, body);
                 }
               });
}

// Calls body(begin) with the start of each chunk of the `count` boxes that `rows` must meet.
template <class T, class Body>
PADDLE_EXT_INLINE void for_chunks(Range rows, int64_t count, const Body& body) {
  for (int64_t begin = 0; begin < count; begin += BoxChunk<T>::kCapacity) {
    const int64_t columns = std::min(count - begin, BoxChunk<T>::kCapacity);
    poll_interrupt(kOperationsPerPair * round_up(rows.size(), kLanes<T>) * columns);
    body(begin);
  }
}

// Calls body(mode, anchored) with both as constants. Only the two cheap modes gain from dropping
// the anchors.
template <class Body>
void with_formula(BoxOptions options, const Body& body) {
  with_constant<int(BoxMode::kCiou) + 1>(int(options.mode) + 1, [&](auto number) {
    constexpr std::integral_constant<BoxMode, BoxMode(number - 1)> kMode;
    if constexpr (is_plain_ratio(kMode)) {
      if (!options.anchored()) return body(kMode, std::false_type{});
    }
    body(kMode, std::true_type{});
  });
}

// Inlined for plain corners, because with few partners it is a good part of the work.
template <BoxMode kMode, bool kAnchored, class T>
PADDLE_EXT_INLINE Boxes<T> load_boxes_for(const T* boxes, int64_t count, BoxOptions options) {
  if constexpr (kAnchored) return load_boxes(boxes, count, options);
  return make_box(load_coordinates(boxes, count), {kMode, BoxFormat::kXyxy, false});
}

// Compares `rows` of the first set with a chunk of the second, whose boxes are in the lanes.
// A row narrower than a vector spills into the next, which this thread must write afterwards.
template <BoxMode kMode, bool kAnchored, class T>
void compare_long_rows(const T* first, Range rows, const BoxChunk<T>& chunk, int64_t width,
                       BoxOptions options, T* out) {
  assert(chunk.range.end <= width);
  const Range columns = chunk.range;
  const int64_t last = std::max<int64_t>(width - kLanes<T>, 0);
  for (int64_t row = rows.begin; row < rows.end; row += kLanes<T>) {
    const int count = std::min<int64_t>(rows.end - row, kLanes<T>);
    const Boxes<T> boxes = load_boxes_for<kMode, kAnchored>(first + 4 * row, count, options);
    T* to = out + row * width;
    for (int lane = 0; lane < count; ++lane, to += width) {
      const Boxes<T> box = spread(boxes, lane);
      const Boxes<T>* others = chunk.vectors.data();
      for (int64_t column = columns.begin; column < columns.end; column += kLanes<T>) {
        prefetch(reinterpret_cast<uintptr_t>(to + column) + kResultLookahead);
        store(to + std::min(column, last), similarity(box, *others++, kMode, kAnchored));
      }
    }
  }
}

template <class T>
[[gnu::noinline]] void store_last_rows(const Vec<T>* columns, int64_t width, int64_t count, T* to) {
  lanes_to_rows(columns, width, to, evenly_spaced<T>(width, count));
}

// For rows narrower than a vector: the first set takes the lanes, and the results are transposed.
template <BoxMode kMode, bool kAnchored, class T>
void compare_short_rows(const T* first, Range rows, const BoxChunk<T>& chunk, int64_t width,
                        BoxOptions options, T* out) {
  assert(rows.size() == 0 || width < kLanes<T>);
  const RowOffsets<T> whole = evenly_spaced<T>(width);
  for (int64_t row = rows.begin; row < rows.end; row += kLanes<T>) {
    const int64_t count = rows.end - row;
    const Boxes<T> boxes = load_boxes_for<kMode, kAnchored>(first + 4 * row, count, options);
    Vec<T> columns[kLanes<T>];
    for (int64_t column = 0; column < width; ++column) {
      columns[column] = similarity(boxes, chunk.spread_box(column), kMode, kAnchored);
    }
    if (count < kLanes<T>) return store_last_rows(columns, width, count, out + row * width);
    lanes_to_rows(columns, width, out + row * width, whole);
  }
}

template <class T>
void box_similarity(const BoxShape& shape, BoxOptions options, const T* boxes1, const T* boxes2,
                    T* out) {
  const int64_t count = shape.first.count, width = shape.second.count;
  for_rows(shape, count, [&](int64_t batch, Range rows) {
    const T* first = boxes1 + shape.offset(shape.first, batch);
    const T* second = boxes2 + shape.offset(shape.second, batch);
    if (shape.aligned) {
      for (int64_t row = rows.begin; row < rows.end; row += kLanes<T>) {
        const Boxes<T> a = load_boxes(first + 4 * row, rows.end - row, options);
        const Boxes<T> b = load_boxes(second + 4 * row, rows.end - row, options);
        store_strided(out + batch * count + row, 1, rows.end - row,
                      similarity(a, b, options.mode, true));
      }
      return;
    }
    // Transposing pays when a row would leave half the lanes idle, and spares the last row a spill.
    const int64_t split = width >= kLanes<T>      ? rows.end
                          : 2 * width > kLanes<T> ? rows.end - 1
                                                  : rows.begin;
    T* const matrix = out + batch * count * width;
    for_chunks<T>(rows, width, [&](int64_t begin) {
      const BoxChunk<T> chunk(second, width, begin, options, true);
      with_formula(options, [&](auto mode, auto anchored) {
        compare_long_rows<mode, anchored>(first, {rows.begin, split}, chunk, width, options,
                                          matrix);
        compare_short_rows<mode, anchored>(first, {split, rows.end}, chunk, width, options, matrix);
      });
    });
  });
}

// Takes each lane's best value, and `first` plus its winner, where that beats the earlier chunks.
template <class T>
[[gnu::noinline]] void improve(Vec<T> best, Vec<T> winner, int64_t first, int64_t count, T* values,
                               int64_t* indices) {
  for (int lane = 0; lane < std::min<int64_t>(count, kLanes<T>); ++lane) {
    if (std::isinf(best[lane]) || best[lane] <= values[lane]) continue;
    values[lane] = best[lane];
    indices[lane] = first + int64_t(winner[lane]);
  }
}

// Improves the best match of `rows` of the first set, whose boxes are in the lanes.
template <BoxMode kMode, bool kAnchored, class T>
void match_rows(const T* first, Range rows, const BoxChunk<T>& chunk, BoxOptions options, T* values,
                int64_t* indices) {
  for (int64_t row = rows.begin; row < rows.end; row += kLanes<T>) {
    const Boxes<T> boxes =
        load_boxes_for<kMode, kAnchored>(first + 4 * row, rows.end - row, options);
    Vec<T> best = splat(-std::numeric_limits<T>::infinity()), winner{}, candidate{};
    for (int64_t index = 0; index < chunk.range.size(); ++index, candidate += 1) {
      const Vec<T> value = similarity(boxes, chunk.spread_box(index), kMode, kAnchored);
      winner = best < value ? candidate : winner;
      best = greater(value, best);
    }
    improve<T>(best, winner, chunk.range.begin, rows.end - row, values + row, indices + row);
  }
}

template <class T>
void box_match(const BoxShape& shape, BoxOptions options, const T* boxes1, const T* boxes2,
               T* values, int64_t* indices) {
  const int64_t count = shape.first.count, width = shape.second.count;
  for_rows(shape, count, [&](int64_t batch, Range rows) {
    const T* first = boxes1 + shape.offset(shape.first, batch);
    const T* second = boxes2 + shape.offset(shape.second, batch);
    std::fill_n(values + batch * count + rows.begin, rows.size(),
                std::numeric_limits<T>::quiet_NaN());
    std::fill_n(indices + batch * count + rows.begin, rows.size(), -1);
    for_chunks<T>(rows, width, [&](int64_t begin) {
      const BoxChunk<T> chunk(second, width, begin, options, false);
      with_formula(options, [&](auto mode, auto anchored) {
        match_rows<mode, anchored>(first, rows, chunk, options, values + batch * count,
                                   indices + batch * count);
      });
    });
  });
}

template <class V>
[[gnu::noinline]] void add_edge_gradients(const Box<V>& own, const Box<V>& other, BoxMode mode,
                                          bool own_is_first, V upstream, Coordinates<V>& sum) {
  const Coordinates<V> d = edge_gradients(own, other, mode, own_is_first, upstream);
  sum = {sum.x0 + d.x0, sum.y0 + d.y0, sum.x1 + d.x1, sum.y1 + d.y1};
}

// Each box sums over the other set in index order, so threads cannot change the result.
template <class T>
void box_gradient(const BoxShape& shape, BoxOptions options, bool of_first, const T* boxes1,
                  const T* boxes2, const T* dy, T* gradient) {
  const BoxSet& own_set = of_first ? shape.first : shape.second;
  const BoxSet& other_set = of_first ? shape.second : shape.first;
  const int64_t pairs_a_box = shape.aligned ? 1 : other_set.count;
  const int64_t own_step = of_first ? pairs_a_box : 1, other_step = of_first ? 1 : own_set.count;
  for_rows(shape, own_set.count, [&](int64_t batch, Range rows) {
    const T* own = (of_first ? boxes1 : boxes2) + shape.offset(own_set, batch);
    const T* others = (of_first ? boxes2 : boxes1) + shape.offset(other_set, batch);
    const T* upstream = dy + batch * own_set.count * pairs_a_box;
    T* out = gradient + batch * own_set.count * 4;
    clear(out + 4 * rows.begin, 4 * rows.size());

    // Adds to `out` what add_pairs(boxes, row, edges) finds for each vector of rows.
    const auto accumulate = [&](const auto& add_pairs) {
      for (int64_t row = rows.begin; row < rows.end; row += kLanes<T>) {
        const int64_t count = rows.end - row;
        Coordinates<Vec<T>> edges{};
        add_pairs(load_boxes(own + 4 * row, count, options), row, edges);
        const auto d = coordinate_gradients(load_coordinates(own + 4 * row, count), edges, options);
        const auto sum = load_coordinates(out + 4 * row, count);
        store_coordinates<T>(out + 4 * row, count,
                             {sum.x0 + d.x0, sum.y0 + d.y0, sum.x1 + d.x1, sum.y1 + d.y1});
      }
    };

    if (shape.aligned) {
      return accumulate([&](const Boxes<T>& boxes, int64_t row, Coordinates<Vec<T>>& edges) {
        add_edge_gradients(boxes, load_boxes(others + 4 * row, rows.end - row, options),
                           options.mode, of_first, load_strided(upstream + row, 1, rows.end - row),
                           edges);
      });
    }
    for_chunks<T>(rows, other_set.count, [&](int64_t begin) {
      const BoxChunk<T> chunk(others, other_set.count, begin, options, false);
      accumulate([&](const Boxes<T>& boxes, int64_t row, Coordinates<Vec<T>>& edges) {
        for (int64_t index = 0; index < chunk.range.size(); ++index) {
          const T* weights = upstream + row * own_step + (begin + index) * other_step;
          add_edge_gradients(boxes, chunk.spread_box(index), options.mode, of_first,
                             load_strided(weights, own_step, rows.end - row), edges);
        }
      });
    });
  });
}

template <class T>
constexpr BoxKernels<T> kBoxKernels{box_similarity<T>, box_match<T>, box_gradient<T>};
