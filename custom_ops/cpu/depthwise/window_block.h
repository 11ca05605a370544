// The 3x3 microkernels. A block of rows moves along the image, a vector of columns at a time.

// A WindowAxis's down and up, as constants. The vertical one also has the height of a block.
template <int kDownBy, int kUpBy, int kBlockRows = WindowPlan::kShortBlock>
struct Scale {
  static constexpr int kDown = kDownBy, kUp = kUpBy, kRows = kBlockRows;
};

template <class Y>
constexpr int kBlockSources = ((Y::kRows - 1) * Y::kDown + kWindowSide - 1) / Y::kUp + 1;

// `Target` is const for the filter's gradient, which reads the output's gradient in its place.
template <class Y, class Target>
struct RowBlock {
  const Target* sources[kBlockSources<Y>];
  Target* targets[Y::kRows];
  uintptr_t source_ahead, target_ahead;  // memory that later blocks will need
};

template <int kBytes>
PADDLE_EXT_INLINE void prefetch_next(uintptr_t& address) {
  for (int at = 0; at < kBytes; at += 64) prefetch(address + at);
  address += kBytes;
}

// What one vector of target columns reads from a row.
template <class X, class T, bool kAtEdge>
struct ColumnTaps {
  int64_t column, first[kWindowSide];
  Mask<T> inside[kWindowSide];

  PADDLE_EXT_INLINE ColumnTaps(const WindowAxis& x, int64_t column) : column(column) {
    const int64_t spacing = X::kDown * X::kUp == 1 ? x.spacing : 1;
    for (int tap = 0; tap < kWindowSide; ++tap) {
      first[tap] = (column * X::kDown + tap * spacing - x.pad + X::kUp - 1) >> (X::kUp - 1);
      if constexpr (kAtEdge) {
        inside[tap] =
            within<T>(LaneIndex<T>(first[tap]) + columns_of_lanes() * X::kDown, x.sources);
      }
    }
  }

  // At stride 2, shuffling within blocks is cheap but leaves the columns out of order. They stay
  // so until the sums are stored.
  PADDLE_EXT_INLINE Vec<T> read(const T* row, int tap) const {
    if constexpr (X::kDown == 1 && !kAtEdge) return load_once(row + first[tap]);
    const auto alternate = [](auto odd, const T* from) PADDLE_EXT_INLINE_LAMBDA {
      return unzip<T, odd, kBlockLanes<T>>(load(from), load(from + kLanes<T>));
    };
    const Vec<T> value = X::kDown == 1 ? load(row + first[tap])
                         : tap == 0    ? alternate(std::false_type{}, row + first[0])
                                       : alternate(std::true_type{}, row + first[tap] - 1);
    if constexpr (kAtEdge) return keep<T>(inside[tap], value);
    return value;
  }

  static PADDLE_EXT_INLINE Mask<T> columns_of_lanes() {
    constexpr int kHalf = kBlockLanes<T> / 2;
    const Mask<T> lane = lane_numbers<T>(), pair = lane / kHalf;
    return X::kDown == 1 ? lane : pair % 2 * (kLanes<T> / 2) + pair / 2 * kHalf + lane % kHalf;
  }

  static PADDLE_EXT_INLINE Mask<T> lanes_of_columns() {
    constexpr int kHalf = kBlockLanes<T> / 2, kMiddle = kLanes<T> / 2;
    const Mask<T> column = lane_numbers<T>();
    const Mask<T> pair = column % kMiddle / kHalf * 2 + column / kMiddle;
    return X::kDown == 1 ? column : pair * kHalf + column % kHalf;
  }
};

// Calls body(taps, first new column) for vectors that cover a row. The last may overlap another.
template <class Y, class X, class T, class Rows, class Body>
PADDLE_EXT_INLINE void for_each_window(const WindowAxis& x, Rows& rows, const Body& body) {
  constexpr int kStep = kLanes<T> * X::kUp, kBytes = Y::kRows * kVectorBytes;
  const int64_t last = x.targets - kStep, last_inside = x.sources - 1 - (kLanes<T> - 1) * X::kDown;
  for (int64_t next = 0; next < x.targets; next += kStep) {
    prefetch_next<kBytes * Y::kDown * X::kDown / Y::kUp>(rows.source_ahead);
    prefetch_next<kBytes * X::kUp>(rows.target_ahead);
    const ColumnTaps<X, T, false> taps(x, next);
    if (next <= last && taps.first[0] >= 0 && taps.first[kWindowSide - 1] <= last_inside) {
      body(taps, next);
    } else {
      body(ColumnTaps<X, T, true>(x, std::min(next, last)), next);
    }
  }
}

// Calls body(value, row, across, tap) for each product of a block, and reads each source only once.
template <class Y, class X, class Taps, class Rows, class Body>
PADDLE_EXT_INLINE void for_each_product(const Taps& taps, const Rows& rows, const Body& body) {
  // Going down first, neighbours add to different sums. At stride 2, a row's taps share loads.
  constexpr bool kGoesDown = X::kDown == 1;
#pragma GCC unroll 32
  for (int turn = 0; turn < kBlockSources<Y> * kWindowSide; ++turn) {
    const int source = kGoesDown ? turn % kBlockSources<Y> : turn / kWindowSide;
    const int across = kGoesDown ? turn / kBlockSources<Y> : turn % kWindowSide;
    const auto value = taps.read(rows.sources[source], across);
#pragma GCC unroll 16
    for (int row = 0; row < Y::kRows; ++row) {
      const int down = source * Y::kUp - row * Y::kDown;
      if (down >= 0 && down < kWindowSide)
        body(value, row, across, kFirstTap + down * kWindowSide + across);
    }
  }
}

template <class Y, class X, class T>
PADDLE_EXT_INLINE void correlate_block(const WindowAxis& x, RowBlock<Y, T> rows,
                                       const Vec<T> (&filter)[kFirstTap + kWindowTaps]) {
  for_each_window<Y, X, T>(x, rows, [&](const auto& taps, int64_t) PADDLE_EXT_INLINE_LAMBDA {
    // When scaling up, the outer taps make every other column and the middle tap makes the rest.
    Vec<T> sums[X::kUp][Y::kRows];
    for (auto& phase : sums) {
      for (Vec<T>& sum : phase) sum = filter[kBias];
    }
    for_each_product<Y, X>(
        taps, rows, [&](Vec<T> value, int row, int across, int tap) PADDLE_EXT_INLINE_LAMBDA {
          Vec<T>& sum = sums[across % X::kUp][row];
          sum = multiply_add(value, filter[tap], sum);
        });
    for (int row = 0; row < Y::kRows; ++row) {
      T* to = rows.targets[row] + taps.column;
      if constexpr (X::kUp == 1) {
        store(to, __builtin_shuffle(sums[0][row], taps.lanes_of_columns()));
      } else if ((taps.column - x.pad) % 2 == 0) {
        store_interleaved(to, sums[0][row], sums[1][row]);
      } else {
        store_interleaved(to, sums[1][row], sums[0][row]);
      }
    }
  });
}

// Adds the gradient of each tap and of the bias to `sums`.
template <class Y, class X, class T>
PADDLE_EXT_INLINE void differentiate_block(const WindowAxis& x, RowBlock<Y, const T> rows,
                                           Vec<T> (&sums)[kFirstTap + kWindowTaps]) {
  for_each_window<Y, X, T>(x, rows, [&](const auto& taps, int64_t next) PADDLE_EXT_INLINE_LAMBDA {
    Vec<T> upstream[Y::kRows];
    for (int row = 0; row < Y::kRows; ++row) {
      Vec<T> value = load(rows.targets[row] + taps.column);
      if (taps.column != next) {  // its first columns were counted by the vector before
        value = keep<T>(lane_numbers<T>() >= LaneIndex<T>(next - taps.column), value);
      }
      sums[kBias] += upstream[row] = __builtin_shuffle(value, taps.columns_of_lanes());
    }
    for_each_product<Y, X>(taps, rows,
                           [&](Vec<T> value, int row, int, int tap) PADDLE_EXT_INLINE_LAMBDA {
                             sums[tap] = multiply_add(value, upstream[row], sums[tap]);
                           });
  });
}
