#include "cpu/logic/logic.h"

#include <algorithm>
#include <functional>

namespace paddle_ext::cpu {
namespace {

constexpr int64_t kStretch = 256;

// Shows part of a row with its elements side by side, which lets the compiler vectorise a loop.
template <class T>
class Stretch {
 public:
  explicit Stretch(MatrixOf<T> matrix) : matrix_(matrix) {}

  const T* at(int64_t row, int64_t first, int64_t count) {
    const T* const start = &matrix_.at(row, first);
    if (matrix_.column_step == 1) return start;
    if (start != source_ || count > count_) {  // a broadcast number is spread only once
      for (int64_t i = 0; i < count; ++i) copy_[i] = start[i * matrix_.column_step];
      source_ = start, count_ = count;
    }
    return copy_;
  }

 private:
  MatrixOf<T> matrix_;
  const T* source_ = nullptr;
  int64_t count_ = 0;
  T copy_[kStretch];
};

template <class Function, class Out, class... In>
void map_stretch(Function function, int64_t count, Out* out, const In*... in) {
#pragma GCC ivdep
  for (int64_t i = 0; i < count; ++i) out[i] = function(in[i]...);
}

template <class Function, class Out, class... In>
void map(Function function, Extent extent, MatrixOf<Out> out, MatrixOf<In>... in) {
  [&](Stretch<In>&&... inputs) {
    for (int64_t row = 0; row < extent.rows; ++row) {
      for (int64_t first = 0; first < extent.columns; first += kStretch) {
        const int64_t count = std::min(kStretch, extent.columns - first);
        map_stretch(function, count, out.row(row) + first, inputs.at(row, first, count)...);
      }
    }
  }(Stretch<In>(in)...);
}

template <class To, class From>
void convert(MatrixOf<From> x, MatrixOf<To> out, Extent extent) {
  map([](From value) { return converted<To>(value); }, extent, out, x);
}

template <IntegerOperator kOperator, class T>
void combine_by(MatrixOf<T> a, MatrixOf<T> b, MatrixOf<T> out, Extent extent) {
  map([](T x, T y) { return converted<T>(combined(kOperator, x, y)); }, extent, out, a, b);
}

template <IntegerOperator kOperator, class T>
T accumulated(T a, T b) {
  if constexpr (std::is_integral_v<T>) return converted<T>(combined(kOperator, a, b));
  if constexpr (kOperator == IntegerOperator::kAdd) return a + b;
  if constexpr (kOperator == IntegerOperator::kMultiply) return a * b;
  return kOperator == IntegerOperator::kMaximum ? std::max(a, b) : std::min(a, b);
}

template <IntegerOperator kOperator, class T>
void accumulate_by(MatrixOf<T> x, MatrixOf<T> out, Extent extent) {
  if (extent.columns == 1) {
    T total = out.at(0, 0) = x.at(0, 0);
    for (int64_t row = 1; row < extent.rows; ++row)
      *out.row(row) = total = accumulated<kOperator>(total, *x.row(row));
    return;
  }
  std::copy_n(x.data, extent.columns, out.data);
  for (int64_t row = 1; row < extent.rows; ++row) {
    map_stretch([](T total, T next) { return accumulated<kOperator>(total, next); }, extent.columns,
                out.row(row), out.row(row - 1), x.row(row));
  }
}

}  // namespace

template <class T>
void Logic<T>::cast(MatrixOf<float> x, Rows out, Extent extent) {
  convert(x, out, extent);
}
template <class T>
void Logic<T>::cast(MatrixOf<int32_t> x, Rows out, Extent extent) {
  convert(x, out, extent);
}
template <class T>
void Logic<T>::cast(MatrixOf<int64_t> x, Rows out, Extent extent) {
  convert(x, out, extent);
}
template <class T>
void Logic<T>::cast(Flags x, Rows out, Extent extent) {
  convert(x, out, extent);
}

template <class T>
void Logic<T>::compare(Relation relation, Rows a, Rows b, Flags out, Extent extent) {
  switch (relation) {
    case Relation::kEqual:
      return map(std::equal_to<T>(), extent, out, a, b);
    case Relation::kUnequal:
      return map(std::not_equal_to<T>(), extent, out, a, b);
    case Relation::kLess:
      return map(std::less<T>(), extent, out, a, b);
    case Relation::kAtMost:
      return map(std::less_equal<T>(), extent, out, a, b);
  }
}

template <class T>
void Logic<T>::choose(Flags condition, Rows a, Rows b, Rows out, Extent extent) {
  map([](uint8_t holds, T x, T y) { return holds ? x : y; }, extent, out, condition, a, b);
}

template <class T>
void Logic<T>::combine(IntegerOperator op, Rows a, Rows b, Rows out, Extent extent) {
  if constexpr (std::is_integral_v<T>) {
    using O = IntegerOperator;
    constexpr decltype(&combine_by<O::kAdd, T>) kKernels[] = {
        combine_by<O::kAdd, T>,         combine_by<O::kSubtract, T>,  combine_by<O::kMultiply, T>,
        combine_by<O::kFloorDivide, T>, combine_by<O::kRemainder, T>, combine_by<O::kMaximum, T>,
        combine_by<O::kMinimum, T>,     combine_by<O::kAnd, T>,       combine_by<O::kOr, T>,
        combine_by<O::kXor, T>};
    kKernels[int(op)](a, b, out, extent);
  }
}

template <class T>
void Logic<T>::accumulate(Accumulation kind, Rows x, Rows out, Extent extent) {
  using O = IntegerOperator;
  constexpr decltype(&accumulate_by<O::kAdd, T>) kKernels[] = {
      accumulate_by<O::kAdd, T>, accumulate_by<O::kMultiply, T>, accumulate_by<O::kMaximum, T>,
      accumulate_by<O::kMinimum, T>};
  kKernels[int(kind)](x, out, extent);
}

template struct Logic<float>;
template struct Logic<int32_t>;
template struct Logic<int64_t>;
template struct Logic<uint8_t>;

}  // namespace paddle_ext::cpu
