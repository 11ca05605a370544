#include "cpu/boxes/rotated.h"

#include "core/range.h"
#include "cpu/boxes/rotated_set.h"
#include "cpu/threads.h"

namespace paddle_ext::cpu {
namespace {

constexpr int kTile = 1024;  // boxes of each set that are prepared at a time, and stay in L2
constexpr int kQueue = 256;  // pairs that are worth starting the lanes for

// Rough costs, in scalar operations.
constexpr double kBoxCost = 300, kBoundsCost = 8, kPairCost = 200, kGradientCost = 2000;

// Pairs of one tile, by their place in it.
struct Pairs {
  int count = 0;
  int32_t rows[kQueue + kTile], columns[kQueue + kTile];
  double values[kQueue + kTile];
};

// Some boxes of the first set, against some of the second.
class Tile {
 public:
  RotatedSet first, second;

  explicit Tile(BoxOptions options) : first(options), second(options) {}

  // Calls take(pairs) until it has had every pair whose similarity might not be 0. With `aligned`,
  // only box i meets box i.
  void measure(int rows, int columns, bool aligned, Callback<void(const Pairs&)> take) {
    if (!aligned) {
      bounds_.reset(columns);
      for (int column = 0; column < columns; ++column) bounds_.set(column, second.bounds(column));
    }
    Pairs pairs;
    for (int row = 0; row < rows; ++row) {
      int32_t* const partners = pairs.columns + pairs.count;
      *partners = row;
      const int found = aligned ? first.bounds(row).meets(second.bounds(row))
                                : bounds_.find(first.bounds(row), 0, columns, partners);
      std::fill_n(pairs.rows + pairs.count, found, row);
      pairs.count += found;
      if (pairs.count < kQueue && row < rows - 1) continue;
      poll_interrupt(kPairCost * pairs.count);
      first.compare(second, pairs.rows, pairs.columns, pairs.count, pairs.values);
      take(pairs);
      pairs.count = 0;
    }
  }

 private:
  BoundsList bounds_;
};

// Calls body(tile, batch, rows) in parallel, for ranges of at most kTile that cover one set.
void for_rows(const BoxShape& shape, BoxOptions options, bool of_first,
              Callback<void(Tile&, int64_t, Range)> body) {
  const int64_t count = (of_first ? shape.first : shape.second).count;
  const int64_t partners = shape.aligned ? 1 : (of_first ? shape.second : shape.first).count;
  const int64_t items = shape.batches() * count;
  parallel_for(items, items * (kBoxCost + kBoundsCost * partners), [&](int64_t begin, int64_t end) {
    Tile tile(options);
    while (begin < end) {
      const int64_t row = begin % count,
                    size = std::min({end - begin, count - row, int64_t(kTile)});
      body(tile, begin / count, {row, row + size});
      begin += size;
    }
  });
}

// Loads `rows` of one set into the tile, and calls body(columns) with each part of the other set
// that they must meet loaded too. The parts do not depend on `rows` unless the sets are aligned.
template <class T>
void for_columns(Tile& tile, const BoxShape& shape, bool of_first, const T* boxes1, const T* boxes2,
                 int64_t batch, Range rows, Callback<void(Range)> body) {
  const auto load = [&](bool is_first, Range range) {
    const T* set = is_first ? boxes1 + shape.offset(shape.first, batch)
                            : boxes2 + shape.offset(shape.second, batch);
    (is_first ? tile.first : tile.second).assign(set + range.begin * shape.numbers, range.size());
  };
  load(of_first, rows);
  const Range all = shape.aligned ? rows : Range{0, (of_first ? shape.second : shape.first).count};
  for (int64_t begin = all.begin; begin < all.end; begin += kTile) {
    const Range columns{begin, std::min(begin + kTile, all.end)};
    poll_interrupt((kBoxCost + kBoundsCost * (shape.aligned ? 1 : rows.size())) * columns.size());
    load(!of_first, columns);
    body(columns);
  }
}

// How far apart the results of consecutive boxes lie. An aligned result is a matrix's diagonal.
struct Steps {
  int64_t batch, first, second;

  explicit Steps(const BoxShape& shape)
      : batch(shape.first.count * (shape.aligned ? 1 : shape.second.count)),
        first(shape.aligned ? 1 : shape.second.count),
        second(!shape.aligned) {}
};

template <class T>
void similarity(const BoxShape& shape, BoxOptions options, const T* boxes1, const T* boxes2,
                T* out) {
  const Steps step(shape);
  for_rows(shape, options, true, [&](Tile& tile, int64_t batch, Range rows) {
    T* const band = out + batch * step.batch + rows.begin * step.first;
    for_columns(tile, shape, true, boxes1, boxes2, batch, rows, [&](Range columns) {
      T* const corner = band + columns.begin * step.second;
      // Rows are cleared as their pairs arrive, so that they are written while in cache.
      int64_t cleared = 0;
      const auto clear_up_to = [&](int64_t end) {
        for (; cleared < end; ++cleared) {
          std::fill_n(corner + cleared * step.first, shape.aligned ? 1 : columns.size(), T{0});
        }
      };
      tile.measure(rows.size(), columns.size(), shape.aligned, [&](const Pairs& pairs) {
        if (pairs.count) clear_up_to(pairs.rows[pairs.count - 1] + 1);
        for (int i = 0; i < pairs.count; ++i) {
          corner[pairs.rows[i] * step.first + pairs.columns[i] * step.second] = pairs.values[i];
        }
      });
      clear_up_to(rows.size());
    });
  });
}

template <class T>
void match(const BoxShape& shape, BoxOptions options, const T* boxes1, const T* boxes2, T* values,
           int64_t* indices) {
  for_rows(shape, options, true, [&](Tile& tile, int64_t batch, Range rows) {
    T* const best = values + batch * shape.first.count + rows.begin;
    int64_t* const winner = indices + batch * shape.first.count + rows.begin;
    std::fill_n(best, rows.size(), NAN);
    std::fill_n(winner, rows.size(), -1);
    const auto offer = [&](int row, int64_t column, T value) {
      const bool wins =
          winner[row] < 0 || value > best[row] || (value == best[row] && column < winner[row]);
      if (!wins || std::isnan(value)) return;
      best[row] = value;
      winner[row] = column;
    };
    for_columns(tile, shape, true, boxes1, boxes2, batch, rows, [&](Range columns) {
      // Of the pairs that are never measured, only the first finite one could win.
      int column = 0;
      while (column < columns.size() && !tile.second.is_finite(column)) ++column;
      for (int row = 0; row < rows.size() && column < columns.size(); ++row) {
        if (winner[row] < 0 && tile.first.is_finite(row)) offer(row, columns.begin + column, 0);
      }
      tile.measure(rows.size(), columns.size(), false, [&](const Pairs& pairs) {
        for (int i = 0; i < pairs.count; ++i) {
          offer(pairs.rows[i], columns.begin + pairs.columns[i], pairs.values[i]);
        }
      });
    });
  });
}

struct CornerSums {
  scalar::Point<double> of[4];
};

void add_pair(const Tile& tile, BoxMode mode, bool of_first, int32_t row, int32_t column,
              double upstream, CornerSums& sums) {
  poll_interrupt(kGradientCost);
  double value;
  tile.first.compare(tile.second, &row, &column, 1, &value);
  if (value == 0) return;
  const scalar::Quad<double> a = tile.first.outline(row), b = tile.second.outline(column);
  scalar::Point<double> d[4];
  scalar::corner_gradients(of_first ? a : b, of_first ? b : a, mode, of_first, value, upstream, d);
  for (int i = 0; i < 4; ++i) sums.of[i] = sums.of[i] + d[i];
}

// Replaces a box's numbers with their gradient.
void carry_back(BoxFormat format, const CornerSums& sums, double* numbers) {
  if (format == BoxFormat::kCxcywha) {
    return scalar::number_gradients(scalar::make_rectangle(numbers), sums.of, numbers);
  }
  double sources[4];
  scalar::make_quad(numbers, sources);
  scalar::number_gradients(sources, sums.of, numbers);
}

// Each box sums over the other set in index order, so threads cannot change the result.
template <class T>
void gradient(const BoxShape& shape, BoxOptions options, bool of_first, const T* boxes1,
              const T* boxes2, const T* dy, T* out) {
  const Steps step(shape);
  const BoxSet& set = of_first ? shape.first : shape.second;
  for_rows(shape, options, of_first, [&](Tile& tile, int64_t batch, Range own) {
    std::vector<CornerSums> sums(own.size());
    for_columns(tile, shape, of_first, boxes1, boxes2, batch, own, [&](Range others) {
      const Range rows = of_first ? own : others, columns = of_first ? others : own;
      for (int row = 0; row < rows.size(); ++row) {
        const T* upstream =
            dy + batch * step.batch + (rows.begin + row) * step.first + columns.begin * step.second;
        const Range partners = shape.aligned ? Range{row, row + 1} : Range{0, columns.size()};
        for (int column = partners.begin; column < partners.end; ++column) {
          const T weight = upstream[column * step.second];
          if (weight == 0 || !tile.first.bounds(row).meets(tile.second.bounds(column))) continue;
          add_pair(tile, options.mode, of_first, row, column, weight,
                   sums[of_first ? row : column]);
        }
      }
    });
    const T* boxes = (of_first ? boxes1 : boxes2) + shape.offset(set, batch);
    for (int64_t box = own.begin; box < own.end; ++box) {
      double numbers[kMostBoxNumbers];
      std::copy_n(boxes + box * shape.numbers, shape.numbers, numbers);
      carry_back(options.format, sums[box - own.begin], numbers);
      std::copy_n(numbers, shape.numbers, out + (batch * set.count + box) * shape.numbers);
    }
  });
}

}  // namespace

template <class T>
const BoxKernels<T>& rotated_box_kernels() {
  static constexpr BoxKernels<T> kKernels{similarity<T>, match<T>, gradient<T>};
  return kKernels;
}

template const BoxKernels<float>& rotated_box_kernels();
template const BoxKernels<double>& rotated_box_kernels();

}  // namespace paddle_ext::cpu
