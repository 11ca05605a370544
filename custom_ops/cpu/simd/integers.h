// Vectors of int32, and the products of their parts. Each operation is also written out in plain
// C++, for NEON, for int8 without VNNI, and for the tests of instructions that a machine lacks.

#if defined(__x86_64__) && !defined(PADDLE_EXT_EMULATE_AVX512)
#define PADDLE_EXT_ON_X86(...) return __VA_ARGS__
#else
#define PADDLE_EXT_ON_X86(...)
#endif

using Ints = Vec<int32_t>;

// Templates, so that the branches of other widths are dropped unread.

// The nearest. What is out of range gives any integer.
template <class V>
PADDLE_EXT_INLINE Ints to_integers(V x) {
  if constexpr (sizeof x == 64) {
    PADDLE_EXT_ON_X86(Ints(_mm512_cvtps_epi32(x)));
  }
  if constexpr (sizeof x == 32) {
    PADDLE_EXT_ON_X86(Ints(_mm256_cvtps_epi32(x)));
  }
  if constexpr (sizeof x == 16) {
    PADDLE_EXT_ON_X86(Ints(_mm_cvtps_epi32(x)));
  }
  return Ints(Vec<uint32_t>(x + 0x1.8p23f) - 0x4b400000);
}

// Stores the lanes of a and then of b as int16_t or uint8_t, within that type's range.
template <class Int, class V>
PADDLE_EXT_INLINE void store_narrowed(Int* to, V a, V b) {
#if defined(__x86_64__) && !defined(PADDLE_EXT_EMULATE_AVX512)
  const auto put = [to](auto halves, auto bytes) PADDLE_EXT_INLINE_LAMBDA {
    __builtin_memcpy(to, sizeof(Int) == 2 ? static_cast<void*>(&halves) : &bytes,
                     2 * kWidth * sizeof(Int));
  };
  // Packing works within blocks of 16 bytes, which are then put in order.
  if constexpr (sizeof a == 64) {
    const __m512i halves = _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7),
                                                    _mm512_packs_epi32(__m512i(a), __m512i(b)));
    put(halves, _mm512_cvtusepi16_epi8(_mm512_max_epi16(halves, __m512i{})));
  } else if constexpr (sizeof a == 32) {
    const __m256i halves =
        _mm256_permute4x64_epi64(_mm256_packs_epi32(__m256i(a), __m256i(b)), 0xd8);
    put(halves,
        _mm_packus_epi16(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
  } else {
    const __m128i halves = _mm_packs_epi32(__m128i(a), __m128i(b));
    put(halves, _mm_packus_epi16(halves, halves));
  }
#else
  using Limits = std::numeric_limits<Int>;
  Int narrow[2 * kWidth];
  for (int i = 0; i < 2 * kWidth; ++i)
    narrow[i] =
        std::clamp<int32_t>(i < kWidth ? a[i] : b[i - kWidth], Limits::min(), Limits::max());
  __builtin_memcpy(to, narrow, sizeof narrow);
#endif
}

// Each lane holds two int16.
template <class V>
PADDLE_EXT_INLINE V pair_products(V a, V b) {
#if defined(__x86_64__) && !defined(PADDLE_EXT_EMULATE_AVX512)
  if constexpr (sizeof a == 16) return V(_mm_madd_epi16(__m128i(a), __m128i(b)));
  V products;
  asm volatile("vpmaddwd %2, %1, %0" : "=v"(products) : "v"(a), "v"(b));
  return products;
#else
  const auto low = [=](V v) { return V(Vec<uint32_t>(v) << 16) >> 16; };
  return low(a) * low(b) + (a >> 16) * (b >> 16);
#endif
}

// The products come before the sums, which is a fifth faster on Zen 3. As assembly, or the compiler
// would regroup them, and spill.
template <int kCount, class V>
PADDLE_EXT_INLINE void add_pair_products(V* sums, V a, const V* b) {
  V products[kCount];
#pragma GCC unroll 4
  for (int i = 0; i < kCount; ++i) products[i] = pair_products(a, b[i]);
#pragma GCC unroll 4
  for (int i = 0; i < kCount; ++i) {
#if defined(__x86_64__) && !defined(PADDLE_EXT_EMULATE_AVX512)
    if constexpr (sizeof a > 16) {
      asm volatile("vpaddd %1, %0, %0" : "+v"(sums[i]) : "v"(products[i]));
      continue;
    }
#endif
    keep_in_register(sums[i] += products[i]);
  }
}

// binutils before 2.36 cannot assemble AVX-VNNI, so its instructions are given as bytes: the VEX
// prefix for 256.66.0F38.W0, the opcode, and ModRM. The loop finds the registers' numbers.
#define PADDLE_EXT_VEX_BYTES(opcode)                                      \
  ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"        \
  ".ifc %0, %%ymm\\n; .Lsum = \\n; .endif\n"                              \
  ".ifc %1, %%ymm\\n; .La = \\n; .endif\n"                                \
  ".ifc %2, %%ymm\\n; .Lb = \\n; .endif\n"                                \
  ".endr\n"                                                               \
  ".byte 0xc4, 0xe2 - (.Lsum & 8) * 16 - (.Lb & 8) * 4, 0x7d - .La * 8\n" \
  ".byte " #opcode ", 0xc0 + (.Lsum & 7) * 8 + (.Lb & 7)"

// As assembly, so that VNNI needs no second copy of a whole kernel family.
#define PADDLE_EXT_BY_VNNI(name, opcode)                                              \
  if constexpr (sizeof a == 64) asm(name " %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b)); \
  if constexpr (sizeof a == 32)                                                       \
    asm inline(PADDLE_EXT_VEX_BYTES(opcode) : "+x"(sum) : "x"(a), "x"(b));

template <class V>
PADDLE_EXT_INLINE void add_pair_products_by_vnni(V& sum, V a, V b) {
#if defined(__x86_64__) && !defined(PADDLE_EXT_EMULATE_AVX512)
  PADDLE_EXT_BY_VNNI("vpdpwssd", 0x52)
#else
  sum += pair_products(a, b);
#endif
}

// Each lane holds four bytes, which are unsigned in `a` and signed in `b`.
template <class V>
PADDLE_EXT_INLINE void add_byte_products(V& sum, V a, V b) {
#if defined(__x86_64__) && !defined(PADDLE_EXT_EMULATE_AVX512)
  PADDLE_EXT_BY_VNNI("vpdpbusd", 0x50)
  if constexpr (sizeof a > 16) return;
#endif
  using Halves = Vec<int16_t>;
  sum += pair_products(a & 0x00ff00ff, V(Halves(Vec<uint16_t>(b) << 8) >> 8));
  sum += pair_products(V(Vec<uint16_t>(a) >> 8), V(Halves(b) >> 8));
}

#undef PADDLE_EXT_BY_VNNI
#undef PADDLE_EXT_VEX_BYTES
#undef PADDLE_EXT_ON_X86
