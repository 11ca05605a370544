// Holds each integer kernel to an int64 reference. Rows are whole numbers that rounding leaves as
// they are, and the columns' integers are read back from their panels.
#include <cmath>
#include <cstdio>
#include <cstring>
#include <random>

#include "contexts.h"
#include "cpu/dense/integers.h"

namespace {

using namespace paddle_ext;
using cpu::Precision;

std::mt19937 random_bits(0);

int pick(int least, int most) { return least + random_bits() % (most - least + 1); }

// In int16 its norm is 32767, and in int8 it runs from 0 to 255.
void fill_row(float* row, int depth, Precision type, bool is_extreme) {
  const int most = type == Precision::kInt8 ? 255 : 32767 / std::sqrt(depth);
  for (int k = 0; k < depth; ++k)
    row[k] = is_extreme ? most : pick(type == Precision::kInt8 ? 0 : -most, most);
  row[0] = 0, row[1] = most;
  if (type == Precision::kInt8) return;
  int64_t missing = 32767 * 32767;
  for (int k = 6; k < depth; ++k) missing -= int64_t(row[k]) * int64_t(row[k]);
  for (int k = 0; k < 6; ++k)
    row[k] = int(std::sqrt(missing)), missing -= int64_t(row[k]) * int64_t(row[k]);
}

double reference(const float* row, const cpu::PackedMatrix& matrix, int64_t index, int64_t column) {
  const cpu::PackedMatrix::Panel panel = matrix.panel(index);
  const int64_t lanes = cpu::float_lanes(matrix.isa()), width = panel.vectors * lanes;
  const int64_t from_end = panel.columns.end - column,
                per_word = matrix.type() == Precision::kInt8 ? 4 : 2;
  const float* const top =
      panel.data + (from_end <= lanes ? width - from_end : column - panel.columns.begin);
  int64_t sum = 0;
  for (int64_t k = 0; k < matrix.depth(); ++k) {
    int16_t halves[2];
    int8_t bytes[4];
    std::memcpy(halves, top + (cpu::kFirstWords + k / per_word) * width, 4);
    std::memcpy(bytes, halves, 4);
    sum += int64_t(row[k]) * (per_word == 4 ? bytes[k % 4] : halves[k % 2]);
  }
  return double(sum) * top[cpu::kScalesRow * width];
}

bool product_matches(Precision type, bool is_extreme) {
  // A last vector that stepped back would overstate the norm.
  const int depth = is_extreme ? 4096 : type == Precision::kInt8 ? pick(64, 150) : 16 * pick(4, 9);
  const int rows = pick(1, is_extreme ? 9 : 60), columns = pick(16, is_extreme ? 20 : 70);
  std::vector<float> x(rows * depth), weights(depth * columns), y(rows * columns);
  for (int r = 0; r < rows; ++r) fill_row(&x[r * depth], depth, type, is_extreme);
  for (size_t i = 0; i < weights.size(); ++i)
    weights[i] = is_extreme ? 1 - 2 * int(i % columns % 2) : pick(-999, 999);
  cpu::PackedMatrix matrix(depth, columns, type);
  if (matrix.type() != type) return !(cpu::active_set().features & cpu::kPairs);
  matrix.pack({weights.data(), columns}, nullptr);
  cpu::multiply({x.data(), depth}, rows, matrix, matrix.all_panels(),
                {{y.data(), columns}, {}, {}});
  for (int64_t index = 0; index < matrix.all_panels().end; ++index) {
    for (int64_t c = matrix.panel(index).columns.begin; c < matrix.panel(index).columns.end; ++c) {
      for (int r = 0; r < rows; ++r) {
        double exact = 0, size = 0;
        for (int k = 0; k < depth; ++k) {
          const double product = double(x[r * depth + k]) * weights[k * columns + c];
          exact += product, size += std::abs(product);
        }
        const double rounded = reference(&x[r * depth], matrix, index, c);
        if (!(std::abs(y[r * columns + c] - rounded) <= 2e-6 * std::abs(rounded))) return false;
        if (!(std::abs(rounded - exact) <= (type == Precision::kInt8 ? 1e-2 : 1e-3) * size))
          return false;
      }
    }
  }
  return true;
}

}  // namespace

int main() {
  for (const char* name : {"avx512_vnni", "avx512", "avx_vnni", "avx2", "baseline"}) {
    cpu::Context context = context_with(name);
    context.diagnostics.insists_on_int8 = true;
    const cpu::Scope scope(context);
    if (cpu::active_set().name != std::string(name)) continue;
    for (int round = 0; round < 40; ++round) {
      if (!product_matches(round % 2 ? Precision::kInt8 : Precision::kInt16, round < 4)) {
        std::printf("%s: product %d is wrong\n", name, round);
        return 1;
      }
    }
    std::printf("%s ok\n", name);
  }
}
