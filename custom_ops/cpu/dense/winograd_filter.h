// Between the 9 taps of some 3x3 filters and their 36 points, a vector of filters at a time.

// What the three taps along an axis contribute to the points 0, ±kNear and ±kFar.
constexpr double kPlaces[] = {0, kNear, -kNear, kFar, -kFar};
template <int kPoint>
constexpr float kFactors[] = {float(filter_factor(kPlaces, kPoint, 0)),
                              float(filter_factor(kPlaces, kPoint, 1)),
                              float(filter_factor(kPlaces, kPoint, 2))};

// Calls put(point, value) for the taps along one axis.
template <class Put>
PADDLE_EXT_INLINE void spread_axis(Lanes a, Lanes b, Lanes c, const Put& put) {
  const auto put_pair = [&](int point, const float* k) PADDLE_EXT_INLINE_LAMBDA {
    const Lanes even = multiply_add(splat(k[2]), c, a * k[0]);
    put(point, multiply_add(splat(k[1]), b, even));
    put(point + 1, multiply_add(-splat(k[1]), b, even));
  };
  put(0, a * kFactors<0>[0]), put_pair(1, kFactors<1>), put_pair(3, kFactors<3>), put(5, c);
}

// The transpose of that.
template <class Get>
PADDLE_EXT_INLINE void gather_axis(const Get& get, Lanes (&taps)[3]) {
  const float *const near = kFactors<1>, *const far = kFactors<3>;
  const Lanes near_even = get(1) + get(2), far_even = get(3) + get(4);
  taps[0] = multiply_add(splat(far[0]), far_even,
                         multiply_add(splat(near[0]), near_even, get(0) * kFactors<0>[0]));
  taps[1] = multiply_add(splat(far[1]), get(3) - get(4), (get(1) - get(2)) * near[1]);
  taps[2] = multiply_add(splat(far[2]), far_even, multiply_add(splat(near[2]), near_even, get(5)));
}

void spread_taps(Matrix taps, Matrix points, Extent extent) {
  for (int64_t i = 0; i < extent.rows; ++i) {
    for (int64_t column = 0; column < extent.columns; column += kWidth) {
      const Matrix from = taps.from(9 * i, column),
                   to = points.from(0, i * extent.columns + column);
      Lanes half[6][3];
#pragma GCC unroll 3
      for (int x = 0; x < 3; ++x) {
        spread_axis(load(from.row(x)), load(from.row(3 + x)), load(from.row(6 + x)),
                    [&](int y, Lanes value) PADDLE_EXT_INLINE_LAMBDA { half[y][x] = value; });
      }
#pragma GCC unroll 1
      for (int y = 0; y < 6; ++y) {
        spread_axis(half[y][0], half[y][1], half[y][2],
                    [&](int x, Lanes value)
                        PADDLE_EXT_INLINE_LAMBDA { store(to.row(6 * y + x), value); });
      }
    }
  }
}

void gather_taps(Matrix points, Matrix taps, Extent extent) {
  for (int64_t i = 0; i < extent.rows; ++i) {
    for (int64_t column = 0; column < extent.columns; column += kWidth) {
      const Matrix from = points.from(0, i * extent.columns + column),
                   to = taps.from(9 * i, column);
      Lanes half[6][3];
#pragma GCC unroll 1
      for (int y = 0; y < 6; ++y)
        gather_axis([&](int x) PADDLE_EXT_INLINE_LAMBDA { return load(from.row(6 * y + x)); },
                    half[y]);
#pragma GCC unroll 1
      for (int x = 0; x < 3; ++x) {
        Lanes down[3];
        gather_axis([&](int y) PADDLE_EXT_INLINE_LAMBDA { return half[y][x]; }, down);
        for (int y = 0; y < 3; ++y) store(to.row(3 * y + x), down[y]);
      }
    }
  }
}
