// The kernels of rows.h.

#include "cpu/simd/activations.h"

// Calls body(column, how many are left) for each vector of a row.
template <class Body>
PADDLE_EXT_INLINE void across(int64_t columns, const Body& body) {
  int64_t column = 0;
  for (; column + kWidth <= columns; column += kWidth) body(column, kWidth);
  if (column < columns) body(column, (columns - column) % kWidth);
}

template <Function::Kind... kKinds, class Body>
PADDLE_EXT_INLINE void with_one_of(const Function& f, const Body& body) {
  [[maybe_unused]] const bool is_known =
      ((f.kind == kKinds && (body(Activation<kKinds>{f}), true)) || ...);
  assert(is_known);
}

template <class Body>
PADDLE_EXT_INLINE void with_activation(const Function& f, const Body& body) {
  using F = Function;
  with_one_of<F::kIdentity, F::kClamp, F::kHardSigmoid, F::kHardSwish, F::kLeakyRelu, F::kSigmoid,
              F::kSwish, F::kGelu, F::kTanh>(f, body);
}

// Memory is read a little ahead, across the pages at which the hardware would stop.
PADDLE_EXT_INLINE Lanes stream(const float* from, int64_t count) {
  prefetch(reinterpret_cast<uintptr_t>(from) + 2048);
  return load_some(from, count);
}

void normalise_pixels(const Prologue& prologue, Matrix z, Matrix a, Extent extent) {
  const MatrixOf<const float> k{prologue.coefficients, extent.columns};
  with_activation(prologue.function, [=](auto f) PADDLE_EXT_INLINE_LAMBDA {
    for (int64_t row = 0; row < extent.rows; ++row) {
      across(extent.columns, [=](int64_t i, int64_t left) PADDLE_EXT_INLINE_LAMBDA {
        const Lanes deviation = stream(z.row(row) + i, left) - load_some(k.row(kMeanRow) + i, left);
        const Lanes u = multiply_add(deviation, load_some(k.row(kGainRow) + i, left),
                                     load_some(k.row(kShiftRow) + i, left));
        store_some(a.row(row) + i, left, f.value(u));
      });
    }
  });
}

void pass_norm(Matrix k, Matrix du, Matrix z, Matrix dz, Extent extent) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    across(extent.columns, [=](int64_t i, int64_t left) PADDLE_EXT_INLINE_LAMBDA {
      const auto of = [=](int index)
                          PADDLE_EXT_INLINE_LAMBDA { return load_some(k.row(index) + i, left); };
      const Lanes deviation = stream(z.row(row) + i, left) - of(kMeanRow);
      store_some(
          dz.row(row) + i, left,
          multiply_add(-deviation, of(3), stream(du.row(row) + i, left) - of(2)) * of(kGainRow));
    });
  }
}

// Sums run down a few rows in registers, and down a stretch in float32, before they join float64's.
constexpr int64_t kFewRows = 8, kStretch = 256;

// Calls sum(rows, column, left, first, second) to add to two sums, and carry(the stretch, column,
// first, second) for each column after each stretch.
template <class Sum, class Carry>
PADDLE_EXT_INLINE void sum_down(Extent extent, const Sum& sum, const Carry& carry) {
  const int64_t padded = round_up(extent.columns, kWidth);
  const Scratch<float> room(2 * padded);
  float *const firsts = room.data(), *const seconds = firsts + padded;
  for (int64_t top = 0; top < extent.rows; top += kStretch) {
    const Range stretch{top, std::min(top + kStretch, extent.rows)};
    clear(firsts, 2 * padded);
    for (int64_t row = top; row < stretch.end; row += kFewRows) {
      across(extent.columns, [&](int64_t i, int64_t left) PADDLE_EXT_INLINE_LAMBDA {
        Lanes first{}, second{};
        sum(stretch, Range{row, std::min(row + kFewRows, stretch.end)}, i, left, first, second);
        store(firsts + i, load(firsts + i) + first), store(seconds + i, load(seconds + i) + second);
      });
    }
    for (int64_t i = 0; i < extent.columns; ++i)
      carry(stretch, i, double(firsts[i]), double(seconds[i]));
  }
}

// Squares are taken of the distance from each stretch's first row. Squares of z itself would lose a
// small variance beside a large mean.
void sum_moments(Matrix z, Extent extent, double* sums) {
  sum_down(
      extent,
      [=](Range stretch, Range rows, int64_t i, int64_t left, Lanes& first, Lanes& second)
          PADDLE_EXT_INLINE_LAMBDA {
            const Lanes centre = load_some(z.row(stretch.begin) + i, left);
            for (int64_t row = rows.begin; row < rows.end; ++row) {
              const Lanes deviation = load_some(z.row(row) + i, left) - centre;
              first += deviation, second += deviation * deviation;
            }
          },
      [=](Range stretch, int64_t i, double first, double second) PADDLE_EXT_INLINE_LAMBDA {
        const double centre = z.row(stretch.begin)[i], sum = first + stretch.size() * centre;
        sums[i] += sum, sums[extent.columns + i] += second + centre * (first + sum);
      });
}

void pass_function(const Prologue& prologue, Matrix z, Matrix da, Matrix du, Extent extent,
                   double* sums) {
  const MatrixOf<const float> k{prologue.coefficients, extent.columns};
  with_activation(prologue.function, [=](auto f) PADDLE_EXT_INLINE_LAMBDA {
    sum_down(
        extent,
        [=](Range, Range rows, int64_t i, int64_t left, Lanes& first, Lanes& second)
            PADDLE_EXT_INLINE_LAMBDA {
              const auto of = [=](int index, float plain) PADDLE_EXT_INLINE_LAMBDA {
                return k.data ? load_some(k.row(index) + i, left) : splat(plain);
              };
              const Lanes mean = of(kMeanRow, 0), gain = of(kGainRow, 1), shift = of(kShiftRow, 0);
              for (int64_t row = rows.begin; row < rows.end; ++row) {
                const Lanes deviation = load_some(z.row(row) + i, left) - mean;
                const Lanes gradient = load_some(da.row(row) + i, left) *
                                       f.derivative(multiply_add(deviation, gain, shift));
                prefetch(reinterpret_cast<uintptr_t>(z.row(row) + kFewRows * z.row_step + i));
                prefetch(reinterpret_cast<uintptr_t>(du.row(row) + kFewRows * du.row_step + i));
                store_some(du.row(row) + i, left, gradient);
                first += gradient, second += gradient * deviation;
              }
            },
        [=](Range, int64_t i, double first, double second) PADDLE_EXT_INLINE_LAMBDA {
          if (k.data) sums[i] += first, sums[extent.columns + i] += second;
        });
  });
}
