// AVX-512's width on plain instructions, so that any machine checks the kernels' indexing at it.

template <class V>
V multiply_add(V a, V b, V c) {
  return a * b + c;
}

typedef float Whole __attribute__((vector_size(kVectorBytes)));

inline Whole join_blocks(Block a, Block b, Block c, Block d) {
  const Block blocks[] = {a, b, c, d};
  Whole whole;
  __builtin_memcpy(&whole, blocks, sizeof whole);
  return whole;
}

template <int kIndex>
Block block_of(Whole v) {
  return Block{v[4 * kIndex], v[4 * kIndex + 1], v[4 * kIndex + 2], v[4 * kIndex + 3]};
}

inline Whole at_least(Whole value, Whole low) { return value < low ? low : value; }
inline Whole at_most(Whole value, Whole high) { return value > high ? high : value; }

inline Whole square_root(Whole x) {
  for (int lane = 0; lane < 16; ++lane) x[lane] = std::sqrt(x[lane]);
  return x;
}

inline Whole load_first(const float* from, int count) {
  Whole value{};
  __builtin_memcpy(&value, from, count * sizeof(float));
  return value;
}

inline void store_first(float* to, int count, Whole value) {
  __builtin_memcpy(to, &value, count * sizeof(float));
}
