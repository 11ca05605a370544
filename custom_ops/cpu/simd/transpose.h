// Loads and stores that rearrange: rows into lanes, and every other element.

// Shuffles across 16-byte blocks are slow, so blocks are placed by loads and stores, and only the
// squares inside them are transposed in registers.
constexpr std::make_index_sequence<kVectorBytes / sizeof(Block)> kBlocks;

template <class T>
constexpr int kBlockLanes = sizeof(Block) / sizeof(T);

// Where each lane's row starts. Lanes without a row repeat the last one.
template <class T>
struct RowOffsets {
  int64_t of[kLanes<T>];
};

template <class T>
constexpr RowOffsets<T> evenly_spaced(int64_t step, int64_t rows = kLanes<T>) {
  RowOffsets<T> offsets{};
  for (int64_t lane = 0; lane < kLanes<T>; ++lane)
    offsets.of[lane] = std::min(lane, rows - 1) * step;
  return offsets;
}

template <class T>
PADDLE_EXT_INLINE void transpose_squares(Vec<T> (&rows)[kBlockLanes<T>]) {
  constexpr int kSide = kBlockLanes<T>;
  for (int round = 1; round < kSide; round *= 2) {
    Vec<T> zipped[kSide];
    for (int i = 0; i < kSide / 2; ++i) {
      zipped[2 * i] = zip<T, 0, kSide>(rows[i], rows[i + kSide / 2]);
      zipped[2 * i + 1] = zip<T, 1, kSide>(rows[i], rows[i + kSide / 2]);
    }
    for (int i = 0; i < kSide; ++i) rows[i] = zipped[i];
  }
}

template <class T, size_t... kBlock>
PADDLE_EXT_INLINE Vec<T> load_blocks(const T* base, const int64_t* rows,
                                     std::index_sequence<kBlock...>) {
  return Vec<T>(join_blocks(
      *reinterpret_cast<const UnalignedBlock*>(base + rows[kBlock * kBlockLanes<T>])...));
}

template <class T, size_t... kBlock>
PADDLE_EXT_INLINE void store_blocks(T* base, const int64_t* rows, Vec<T> value,
                                    std::index_sequence<kBlock...>) {
  ((*reinterpret_cast<UnalignedBlock*>(base + rows[kBlock * kBlockLanes<T>]) =
        block_of<kBlock>(Vec<float>(value))),
   ...);
}

template <class T>
PADDLE_EXT_INLINE void rows_to_lanes(const T* base, const RowOffsets<T>& rows, int64_t count,
                                     Vec<T>* vectors) {
  constexpr int kSide = kBlockLanes<T>;
  if (count < kSide) {
    for (int64_t i = 0; i < count; ++i) {
      for (int lane = 0; lane < kLanes<T>; ++lane) vectors[i][lane] = base[rows.of[lane] + i];
    }
    return;
  }
  for (int64_t next = 0; next < count; next += kSide) {
    const int64_t at = std::min(next, count - kSide);
    Vec<T> square[kSide];
    for (int i = 0; i < kSide; ++i) square[i] = load_blocks(base + at, rows.of + i, kBlocks);
    transpose_squares<T>(square);
    for (int i = 0; i < kSide; ++i) vectors[at + i] = square[i];
  }
}

template <class T>
void lanes_to_rows(const Vec<T>* vectors, int64_t count, T* base, const RowOffsets<T>& rows) {
  constexpr int kSide = kBlockLanes<T>;
  if (count < kSide) {
    for (int64_t i = 0; i < count; ++i) {
      for (int lane = 0; lane < kLanes<T>; ++lane) base[rows.of[lane] + i] = vectors[i][lane];
    }
    return;
  }
  for (int64_t next = 0; next < count; next += kSide) {
    const int64_t at = std::min(next, count - kSide);
    Vec<T> square[kSide];
    for (int i = 0; i < kSide; ++i) square[i] = vectors[at + i];
    transpose_squares<T>(square);
    for (int i = 0; i < kSide; ++i) store_blocks(base + at, rows.of + i, square[i], kBlocks);
  }
}

template <class T>
PADDLE_EXT_INLINE T sum_of_lanes(Vec<T> value) {
  constexpr int kSide = kBlockLanes<T>;
  for (int round = 1; round < kSide; round *= 2) {
    value = unzip<T, 0, kSide>(value, value) + unzip<T, 1, kSide>(value, value);
  }
  T sum = value[0];
  for (int lane = kSide; lane < kLanes<T>; lane += kSide) sum += value[lane];
  return sum;
}

// With two blocks a vector, moving blocks through memory beats shuffling across them.
constexpr bool kMovesBlocks = kVectorBytes == 2 * sizeof(Block);

// from[kFirst], from[kFirst + 2], ... out of 2 * kLanes elements.
template <int kFirst, class T>
PADDLE_EXT_INLINE Vec<T> load_alternate(const T* from) {
  if constexpr (!kMovesBlocks) return unzip<T, kFirst>(load(from), load(from + kLanes<T>));
  constexpr RowOffsets<T> kOffsets = evenly_spaced<T>(2);
  return unzip<T, kFirst, kBlockLanes<T>>(load_blocks(from, kOffsets.of, kBlocks),
                                          load_blocks(from + kBlockLanes<T>, kOffsets.of, kBlocks));
}

template <class T>
PADDLE_EXT_INLINE void store_interleaved(T* to, Vec<T> even, Vec<T> odd) {
  if constexpr (!kMovesBlocks) {
    store(to, zip<T, 0>(even, odd));
    return store(to + kLanes<T>, zip<T, 1>(even, odd));
  }
  constexpr RowOffsets<T> kOffsets = evenly_spaced<T>(2);
  store_blocks(to, kOffsets.of, zip<T, 0, kBlockLanes<T>>(even, odd), kBlocks);
  store_blocks(to + kBlockLanes<T>, kOffsets.of, zip<T, 1, kBlockLanes<T>>(even, odd), kBlocks);
}
