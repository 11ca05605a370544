#include "cpu/dense/attention.h"

#include <cfloat>

#include "cpu/dense/gemm.h"
#include "cpu/elementwise/elementwise.h"
#include "cpu/norm/rows.h"

namespace paddle_ext::cpu {
// A block's sides. Its keys are whole words of dropout's bits.
constexpr int64_t kMostQueries = 96, kMostKeys = 256;
}  // namespace paddle_ext::cpu

#define PADDLE_EXT_SIMD_SOURCE "cpu/dense/attention_simd.h"
#include "cpu/simd/for_each_isa.h"

namespace paddle_ext::cpu {
namespace {

// A matrix of zeros in scratch. Its rows are an odd number of cache lines long.
class Zeros : private Scratch<float>, public Matrix {
 public:
  Zeros(int64_t rows, int64_t columns)
      : Scratch(rows * step_for(columns)), Matrix{Scratch::data(), step_for(columns)} {
    clear(rows);
  }

  using Matrix::data;
  void clear(int64_t rows) const { std::fill_n(data, rows * row_step, 0.f); }

 private:
  static int64_t step_for(int64_t columns) { return round_up(columns, 16) | 16; }
};

// A right side that is packed for each block of keys, which are its rows or its columns.
class ByKeys {
 public:
  ByKeys(Matrix source, Extent extent, bool keys_are_rows, Precision narrowest = {})
      : whole_(extent),
        keys_are_rows_(keys_are_rows),
        narrowest_(narrowest),
        room_(ceil_div(keys(), kMostKeys) * room_a_block()) {
    for_each_key_block(keys(), [&](Range some) {
      block(some).pack(keys_are_rows ? source.from(some.begin, 0) : source.from(0, some.begin),
                       nullptr);
    });
  }

  template <class Body>
  static void for_each_key_block(int64_t keys, const Body& body) {
    for (int64_t first = 0; first < keys; first += kMostKeys)
      body(Range{first, std::min(first + kMostKeys, keys)});
  }

  void multiply(Matrix left, int64_t rows, Range keys, const Result& result) const {
    const PackedMatrix right = block(keys);
    cpu::multiply(left, rows, right, right.all_panels(), result);
  }

 private:
  int64_t keys() const { return keys_are_rows_ ? whole_.rows : whole_.columns; }
  Extent extent_of(int64_t keys) const {
    return keys_are_rows_ ? Extent{keys, whole_.columns} : Extent{whole_.rows, keys};
  }
  int64_t room_a_block() const {
    const auto [rows, columns] = extent_of(std::min(keys(), kMostKeys));
    return PackedMatrix::room_for(rows, columns);
  }
  PackedMatrix block(Range keys) const {
    const auto [rows, columns] = extent_of(keys.size());
    return {rows, columns, narrowest_, room_.data() + keys.begin / kMostKeys * room_a_block()};
  }

  Extent whole_;
  bool keys_are_rows_;
  Precision narrowest_;
  Scratch<char> room_;
};

void scale(Matrix x, float factor, Extent extent) {
  if (factor != 1) apply({Function::kIdentity, 1, 0, 0, 1, factor}, x, x, extent);
}

// `scaled` holds the block's queries, times the scale.
void make_scores(const Attention& a, Matrix scaled, const ByKeys& k, Range queries, Range keys,
                 Matrix scores) {
  k.multiply(scaled, queries.size(), keys, {scores, {}, {}});
  for (int64_t query = queries.begin; a.causal != 0 && query < queries.end; ++query) {
    PADDLE_EXT_FOR_ACTIVE_ISA(mask_future)(scores.row(query - queries.begin), keys.size(),
                                           (a.is_one_query ? 0 : query) + 1 - keys.begin, a.causal);
  }
  for (const auto& [values, replaces] : a.masks) {
    if (!values.data) continue;
    PADDLE_EXT_FOR_ACTIVE_ISA(apply_mask)({values.from(queries.begin, keys.begin), replaces},
                                          scores, {queries.size(), keys.size()});
  }
}

// A score that a mask has replaced no longer depends on q and k.
void stop_at_replaced(const Attention& a, Range queries, Range keys, Matrix gradients) {
  for (const auto& [values, replaces] : a.masks) {
    if (!replaces) continue;
    PADDLE_EXT_FOR_ACTIVE_ISA(clear_where)(values.from(queries.begin, keys.begin), gradients,
                                           {queries.size(), keys.size()});
  }
}

Matrix kept_in(const Attention& a, Range queries, Range keys) {
  return a.kept.data ? a.kept.from(queries.begin, keys.begin / 32) : Matrix{};
}

}  // namespace

void Attention::forward(Range some, Precision narrowest, Matrix out, Matrix statistics) const {
  const ByKeys packed_k(k, {depth, keys}, false, narrowest_between(queries, depth, narrowest));
  const ByKeys packed_v(v, {keys, width}, true, narrowest_between(queries, keys, narrowest));
  const int64_t most = std::min(kMostQueries, some.size());
  const Zeros scaled(most, depth), scores(most, std::min(kMostKeys, keys)), totals(most, width);
  for_each_block(some, kMostQueries, [&](Range own) {
    const int64_t rows = own.size();
    copy(q.from(own.begin, 0), scaled, {rows, depth});
    cpu::scale(scaled, scale, {rows, depth});
    float peaks[kMostQueries], sums[kMostQueries] = {};
    std::fill_n(peaks, rows, -INFINITY);
    ByKeys::for_each_key_block(keys, [&](Range block) {
      const Extent extent{rows, block.size()};
      make_scores(*this, scaled, packed_k, own, block, scores);
      PADDLE_EXT_FOR_ACTIVE_ISA(weigh)(scores, extent, peaks, sums, totals, width);
      if (kept.data)
        PADDLE_EXT_FOR_ACTIVE_ISA(drop)(scores, extent, kept_in(*this, own, block), gain);
      packed_v.multiply(scores, rows, block, {totals, block.begin ? Matrix(totals) : Matrix{}, {}});
    });
    for (int64_t row = 0, query = own.begin; row < rows; ++row, ++query) {
      const float sum = peaks[row] == -INFINITY ? NAN : sums[row];  // as a softmax gives
      PADDLE_EXT_FOR_ACTIVE_ISA(divide_row)(totals.row(row), sum, out.row(query), width);
      if (statistics.data) statistics.at(query, 0) = peaks[row], statistics.at(query, 1) = sum;
    }
  });
}

void Attention::backward(Matrix out, Matrix statistics, Matrix dy, Matrix dq, Matrix dk,
                         Matrix dv) const {
  const ByKeys packed_k(k, {depth, keys}, false), k_transposed(k.transposed(), {keys, depth}, true),
      v_transposed(v.transposed(), {width, keys}, false);
  const int64_t most = std::min(kMostQueries, queries), most_keys = std::min(kMostKeys, keys);
  const Zeros scaled(most, depth), given(most, width), own_dq(most, depth);
  const Zeros scaled_transposed(depth, most), given_transposed(width, most);
  const Zeros scores(most, most_keys), gradients(most, most_keys);
  const Zeros all_dk(depth, keys), all_dv(width, keys);
  for_each_block({0, queries}, kMostQueries, [&](Range own) {
    const int64_t rows = own.size();
    copy(q.from(own.begin, 0), scaled, {rows, depth});
    cpu::scale(scaled, scale, {rows, depth});
    copy(dy.from(own.begin, 0), given, {rows, width});
    copy(scaled.transposed(), scaled_transposed, {depth, rows});
    copy(given.transposed(), given_transposed, {width, rows});
    const Zeros products(rows, width);
    float means[kMostQueries];
    combine(Operator::kMultiply, given, out.from(own.begin, 0), products, {rows, width});
    reduce_rows(Reduction::kSum, products, means, {rows, width});
    own_dq.clear(rows);
    ByKeys::for_each_key_block(keys, [&](Range block) {
      make_scores(*this, scaled, packed_k, own, block, scores);
      v_transposed.multiply(given, rows, block, {gradients, {}, {}});
      PADDLE_EXT_FOR_ACTIVE_ISA(pass_back)(scores, gradients, {rows, block.size()},
                                           statistics.from(own.begin, 0), means,
                                           kept_in(*this, own, block), gain);
      stop_at_replaced(*this, own, block, gradients);
      k_transposed.multiply(gradients, rows, block, {own_dq, own_dq, {}});
      ScratchMatrix right(rows, block.size());
      const auto add_product = [&](Matrix left, int64_t count, Matrix source, Matrix sums) {
        right.pack(source, nullptr);
        multiply(left, count, right, right.all_panels(),
                 Result{sums, sums, {}}.from(0, block.begin));
      };
      add_product(scaled_transposed, depth, gradients, all_dk);
      add_product(given_transposed, width, scores, all_dv);
    });
    cpu::scale(own_dq, scale, {rows, depth});
    copy(own_dq, dq.from(own.begin, 0), {rows, depth});
  });
  copy(all_dk.transposed(), dk.transposed(), {keys, depth});
  copy(all_dv.transposed(), dv, {keys, width});
}

}  // namespace paddle_ext::cpu
