// Moves kLanes rows to and from an array of vectors with one row in each lane.
#pragma once

// Shuffles across 16-byte blocks are slow, so blocks are placed by loads and stores, and only the
// squares inside them are transposed in registers.
using Block = __int128;
typedef Block UnalignedBlock __attribute__((aligned(1), may_alias));
constexpr std::make_index_sequence<kVectorBytes / sizeof(Block)> kBlocks;

template <class T>
constexpr int kBlockLanes = sizeof(Block) / sizeof(T);

// Where each lane's row starts.
template <class T>
struct RowOffsets {
  int64_t of[kLanes<T>];
};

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
  return Vec<T>(Vec<Block>{
      *reinterpret_cast<const UnalignedBlock*>(base + rows[kBlock * kBlockLanes<T>])...});
}

template <class T, size_t... kBlock>
PADDLE_EXT_INLINE void store_blocks(T* base, const int64_t* rows, Vec<T> value,
                                    std::index_sequence<kBlock...>) {
  ((*reinterpret_cast<UnalignedBlock*>(base + rows[kBlock * kBlockLanes<T>]) =
        Vec<Block>(value)[kBlock]),
   ...);
}

template <class T>
void rows_to_lanes(const T* base, const RowOffsets<T> rows, int64_t count, Vec<T>* vectors) {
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
void lanes_to_rows(const Vec<T>* vectors, int64_t count, T* base, const RowOffsets<T> rows) {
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
