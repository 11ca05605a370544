// Vectors of kVectorBytes, as GCC vector extensions.

template <class T>
struct VectorOf {
  typedef T type __attribute__((vector_size(kVectorBytes)));
};

template <class T>
using Vec = typename VectorOf<T>::type;

template <class T>
using LaneIndex = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

// Lane indices, and the result of comparing two Vec<T>.
template <class T>
using Mask = Vec<LaneIndex<T>>;

template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

template <class T>
PADDLE_EXT_INLINE Vec<T> load(const T* from) {
  Vec<T> value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

// Unlike memcpy, a store of T lets the compiler keep indices and pointers in registers.
template <class T>
PADDLE_EXT_INLINE void store(T* to, Vec<T> value) {
  typedef T Unaligned __attribute__((vector_size(kVectorBytes), aligned(sizeof(T))));
  *reinterpret_cast<Unaligned*>(to) = value;
}

// The values are __builtin_prefetch's degrees of locality.
enum class Cache { kL2 = 2, kL1 = 3 };

// An integer, because it may lie outside any buffer.
template <Cache kInto = Cache::kL1>
PADDLE_EXT_INLINE void prefetch(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, static_cast<int>(kInto));
}

template <class T>
PADDLE_EXT_INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};
}

template <class T, size_t... kLane>
PADDLE_EXT_INLINE Mask<T> lane_numbers(std::index_sequence<kLane...>) {
  return Mask<T>{kLane...};
}

template <class T>
PADDLE_EXT_INLINE Mask<T> lane_numbers() {
  return lane_numbers<T>(std::make_index_sequence<kLanes<T>>{});
}

// The lanes whose index lies in [0, size).
template <class T>
PADDLE_EXT_INLINE Mask<T> within(Mask<T> indices, LaneIndex<T> size) {
  using Unsigned = std::make_unsigned_t<LaneIndex<T>>;
  return Vec<Unsigned>(indices) < Unsigned(size);
}

// Zeroes the other lanes, whatever they hold.
template <class T>
PADDLE_EXT_INLINE Vec<T> keep(Mask<T> lanes, Vec<T> value) {
  return Vec<T>(Mask<T>(value) & lanes);
}

// Walks memory in equal steps. Left to itself, the compiler precomputes every address of an
// unrolled loop and then runs out of registers. An integer may also point outside its buffer.
template <class T>
struct Cursor {
  uintptr_t address;
  int64_t step;

  Cursor(T* base, int64_t offset, int64_t step)
      : address(reinterpret_cast<uintptr_t>(base) + offset * sizeof(T)), step(step * sizeof(T)) {}

  PADDLE_EXT_INLINE T* next() {
    asm volatile("" : "+r"(address));
    return reinterpret_cast<T*>(std::exchange(address, address + step));
  }
  PADDLE_EXT_INLINE T* at(int64_t index) const {
    return reinterpret_cast<T*>(address + index * step);
  }
};

// Or the compiler loads the value again for each use.
template <class V>
PADDLE_EXT_INLINE void keep_in_register([[maybe_unused]] V& value) {
#if defined(__x86_64__) && !defined(PADDLE_EXT_EMULATE_AVX512)
  asm("" : "+v"(value));
#endif
}

// For a vector with several uses, which may straddle cache lines. SSE2 overwrites an operand, so it
// would pay a copy for each load that it saved.
template <class T>
PADDLE_EXT_INLINE Vec<T> load_once(const T* from) {
  Vec<T> value = load(from);
  if constexpr (kVectorBytes > 16) keep_in_register(value);
  return value;
}

template <class T>
void clear(T* items, int64_t count) {
  if (count > 0) __builtin_memset(items, 0, count * sizeof(T));
}

template <class T, int kFirst, int kBlock, size_t... kLane>
PADDLE_EXT_INLINE Vec<T> unzip(Vec<T> a, Vec<T> b, std::index_sequence<kLane...>) {
  return __builtin_shuffle(a, b,
                           Mask<T>{(kLane / kBlock * kBlock + kFirst + 2 * kLane % kBlock +
                                    2 * kLane / kBlock % 2 * kLanes<T>)...});
}

// Elements kFirst, kFirst + 2, ... of a and then of b, within each block of kBlock lanes.
template <class T, int kFirst, int kBlock = kLanes<T>>
PADDLE_EXT_INLINE Vec<T> unzip(Vec<T> a, Vec<T> b) {
  return unzip<T, kFirst, kBlock>(a, b, std::make_index_sequence<kLanes<T>>{});
}

template <class T, int kHalf, int kBlock, size_t... kLane>
PADDLE_EXT_INLINE Vec<T> zip(Vec<T> a, Vec<T> b, std::index_sequence<kLane...>) {
  return __builtin_shuffle(a, b,
                           Mask<T>{(kLane / kBlock * kBlock + kHalf * kBlock / 2 +
                                    kLane % kBlock / 2 + kLane % 2 * kLanes<T>)...});
}

// Interleaves the lower (0) or upper (1) halves of a and b, within each block of kBlock lanes.
template <class T, int kHalf, int kBlock = kLanes<T>>
PADDLE_EXT_INLINE Vec<T> zip(Vec<T> a, Vec<T> b) {
  return zip<T, kHalf, kBlock>(a, b, std::make_index_sequence<kLanes<T>>{});
}

// Calls body(std::integral_constant<int, value>), for a value in [1, kMax].
template <int kMax, class Body>
PADDLE_EXT_INLINE void with_constant(int value, const Body& body) {
  assert(value >= 1 && value <= kMax);
  if constexpr (kMax > 1) {
    if (value < kMax) return with_constant<kMax - 1>(value, body);
  }
  body(std::integral_constant<int, kMax>{});
}
