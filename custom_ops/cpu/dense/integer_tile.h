// The int16 and int8 microkernels. See integers.h.

// clang-format off
#include "cpu/dense/panel.h"
#include "cpu/simd/integers.h"
#include "cpu/dense/integer_rounding.h"
// clang-format on

// The three ways to add the products of a word of each side to a sum.
enum class Dot { kPairs, kPairsByVnni, kBytes };

// As in float32, but without VNNI a product needs a register of its own.
constexpr int tile_rows(Dot dot, int vectors) {
  return kVectorRegisters == 32 || vectors == 1 ? 8 : vectors == 2 ? 6 : dot == Dot::kPairs ? 3 : 4;
}

template <Dot kDot, int kRows, int kVectors>
[[gnu::noinline]] void multiply_tiles(const IntegerRows& left, PanelJob& job, int64_t row,
                                      int64_t tiles) {
  constexpr int kSums = kRows * kVectors, kRowFloats = kVectors * kWidth;
  const int64_t step = left.step, ahead_step = job.ahead_step;
  for (; tiles > 0; --tiles, row += kRows) {
    Ints totals[kSums];
#pragma GCC unroll 32
    for (Ints& total : totals) total = Ints{};
    const float* right = job.panel + kFirstWords * kRowFloats;
    const int32_t *words = left.words + row * step, *const end = words + left.word_count;
    uintptr_t ahead = job.ahead;
    do {
      prefetch<Cache::kL2>(ahead += ahead_step);
#pragma GCC unroll 2
      for (int k = 0; k < 2; ++k, ++words, right += kRowFloats) {
        Ints weights[kVectors];
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v)
          keep_in_register(weights[v] = Ints(load(right + v * kWidth)));
#pragma GCC unroll 8
        for (int r = 0; r < kRows; ++r) {
          Ints* const own = totals + r * kVectors;
          const Ints word = splat(words[r * step]);
          if constexpr (kDot == Dot::kPairs) add_pair_products<kVectors>(own, word, weights);
#pragma GCC unroll 4
          for (int v = 0; v < kVectors; ++v) {
            if constexpr (kDot == Dot::kPairsByVnni)
              add_pair_products_by_vnni(own[v], word, weights[v]);
            if constexpr (kDot == Dot::kBytes) add_byte_products(own[v], word, weights[v]);
          }
        }
      }
    } while (words != end);
    job.ahead = ahead;

    Lanes sums[kSums];
#pragma GCC unroll 32
    for (int i = 0; i < kSums; ++i) {
      const float* const column = job.panel + i % kVectors * kWidth;
      const auto of_columns = [=](int index) PADDLE_EXT_INLINE_LAMBDA {
        return load(column + index * kRowFloats);
      };
      Lanes sum = __builtin_convertvector(totals[i], Lanes);
      if constexpr (kDot == Dot::kBytes) {
        sum = multiply_add(splat(-left.zeros[row + i / kVectors]), of_columns(kSumsRow), sum);
        sum = multiply_add(sum, of_columns(kScalesRow), of_columns(kLostRow));
      } else {
        sum *= of_columns(kScalesRow);
      }
      sums[i] = multiply_add(sum, splat(left.scales[row + i / kVectors]), of_columns(kBiasRow));
    }
    finish_tile<kVectors>(job, row, sums);
  }
}

// Three heights of tile, since each more lengthens the first build.
template <Dot kDot, int kVectors>
void multiply_panel(const IntegerRows& left, PanelJob& job) {
  constexpr int kTall = tile_rows(kDot, kVectors), kShort = (kTall + 1) / 2;
  const int tall = left.count / kTall, rest = left.count % kTall, single = rest % kShort;
  job.ahead_step = ceil_div(2 * kVectors * kVectorBytes, tall + rest / kShort + single);
  if (tall) multiply_tiles<kDot, kTall, kVectors>(left, job, 0, tall);
  if (rest >= kShort) multiply_tiles<kDot, kShort, kVectors>(left, job, tall * kTall, 1);
  if (single) multiply_tiles<kDot, 1, kVectors>(left, job, left.count - single, single);
}

template <Dot kDot>
void multiply_by(const LeftRows& left, const PackedMatrix& right, Range panels,
                 const Result& result) {
  const int64_t word_count = right.panel_rows() - kFirstWords;
  // Whole stores fit, and rows are an odd number of cache lines apart.
  const int64_t step = (ceil_div(word_count + kWidth / 2, 16) | 1) * 16;
  const Scratch<int32_t> words(round_up(left.count, kTogether) * step);
  float scales[PackedMatrix::kMostBlockRows + kWidth], zeros[std::size(scales)];
  const IntegerRows rows{words.data(), step, word_count, left.count, scales, zeros};
  round_left<std::conditional_t<kDot == Dot::kBytes, uint8_t, int16_t>>(left, right.gains(), rows);
  for_each_panel(left.count, right, panels, result,
                 [&](PanelJob& job, auto vectors) { multiply_panel<kDot, vectors>(rows, job); });
}

void round_and_multiply(const LeftRows& left, const PackedMatrix& right, Range panels,
                        const Result& result) {
  if (right.type() == Precision::kInt8)
    return multiply_by<Dot::kBytes>(left, right, panels, result);
  if constexpr (kVectorBytes > 16) {
    if (right.uses_vnni()) return multiply_by<Dot::kPairsByVnni>(left, right, panels, result);
  }
  multiply_by<Dot::kPairs>(left, right, panels, result);
}
