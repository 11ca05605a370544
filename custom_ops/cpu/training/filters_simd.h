// Between the 9 taps of some filters and their 36 points, a vector of filters at a time.
//
//   taps    row 9 * i + tap          points    row `point`, from column i * `columns`

#include "cpu/simd/floats.h"

// What the three taps along an axis contribute to the points 0, ±near and ±far.
struct Factors {
  float zero, near[3], far[3];

  Factors() {
    const auto of = [](int point, int tap) {
      return Winograd::factors().at(point * 6 + 5, tap * 3 + 2);
    };
    zero = of(0, 0);
    for (int tap = 0; tap < 3; ++tap) near[tap] = of(1, tap), far[tap] = of(3, tap);
  }

  template <class Put>
  PADDLE_EXT_INLINE void spread(Lanes a, Lanes b, Lanes c, const Put& put) const {
    const auto put_pair = [&](int point, const float (&k)[3]) PADDLE_EXT_INLINE_LAMBDA {
      const Lanes even = multiply_add(splat(k[2]), c, a * k[0]);
      put(point, multiply_add(splat(k[1]), b, even)),
          put(point + 1, multiply_add(-splat(k[1]), b, even));
    };
    put(0, a * zero), put_pair(1, near), put_pair(3, far), put(5, c);
  }

  // The transpose of that.
  template <class Get>
  PADDLE_EXT_INLINE void gather(const Get& get, Lanes (&taps)[3]) const {
    const Lanes near_even = get(1) + get(2), far_even = get(3) + get(4);
    taps[0] = multiply_add(splat(far[0]), far_even,
                           multiply_add(splat(near[0]), near_even, get(0) * zero));
    taps[1] = multiply_add(splat(far[1]), get(3) - get(4), (get(1) - get(2)) * near[1]);
    taps[2] =
        multiply_add(splat(far[2]), far_even, multiply_add(splat(near[2]), near_even, get(5)));
  }
};

void taps_to_points(Matrix taps, Matrix points, Extent extent, bool turns) {
  const Factors k;
  for (int64_t i = 0; i < extent.rows; ++i) {
    for (int64_t column = 0; column < extent.columns; column += kWidth) {
      const Matrix from{&taps.at(9 * i + 8 * turns, column),
                        turns ? -taps.row_step : taps.row_step};
      const Matrix to = points.from(0, i * extent.columns + column);
      Lanes half[6][3];
#pragma GCC unroll 3
      for (int x = 0; x < 3; ++x) {
        k.spread(load(from.row(x)), load(from.row(3 + x)), load(from.row(6 + x)),
                 [&](int y, Lanes value) PADDLE_EXT_INLINE_LAMBDA { half[y][x] = value; });
      }
#pragma GCC unroll 1
      for (int y = 0; y < 6; ++y) {
        k.spread(half[y][0], half[y][1], half[y][2],
                 [&](int x, Lanes value)
                     PADDLE_EXT_INLINE_LAMBDA { store(to.row(6 * y + x), value); });
      }
    }
  }
}

void points_to_taps(Matrix points, Matrix taps, Extent extent) {
  const Factors k;
  for (int64_t i = 0; i < extent.rows; ++i) {
    for (int64_t column = 0; column < extent.columns; column += kWidth) {
      const Matrix from = points.from(0, i * extent.columns + column),
                   to = taps.from(9 * i, column);
      Lanes half[6][3];
#pragma GCC unroll 1
      for (int y = 0; y < 6; ++y)
        k.gather([&](int x) PADDLE_EXT_INLINE_LAMBDA { return load(from.row(6 * y + x)); },
                 half[y]);
#pragma GCC unroll 1
      for (int x = 0; x < 3; ++x) {
        Lanes down[3];
        k.gather([&](int y) PADDLE_EXT_INLINE_LAMBDA { return half[y][x]; }, down);
        for (int y = 0; y < 3; ++y) store(to.row(3 * y + x), down[y]);
      }
    }
  }
}
