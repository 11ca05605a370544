// A stored graph, as docs/format.md defines its text. It says what to compute and nothing of how.
#pragma once

#include <string>
#include <vector>

#include "core/error.h"
#include "core/function.h"

namespace paddle_ext::network {

constexpr int kFormatVersion = 1;
constexpr size_t kMostNodes = 1 << 16, kMostTextBytes = 8 << 20, kMostAxes = 8;
constexpr int64_t kMostElements = int64_t{1} << 40;

enum class Op {
  // Sizes: whole numbers that are known once the inputs' shapes are.
  kNumber,
  kExtent,
  kSizeAdd,
  kSizeMultiply,
  kSizeFloorDivide,
  kSizeDivide,
  // Tensors.
  kInput,
  kConstant,
  kOutput,
  kConv,
  kConvTranspose,
  kLinear,
  kMatmul,
  kFunction,
  kOperator,
  kReduce,
  kSoftmax,
  kLayerNorm,
  kPool,
  kAdaptivePool,
  kResize,
  kReshape,
  kTranspose,
  kSlice,
  kExpand,
  kConcat,
  kPad,
};

// Defines one value, which later nodes know by its index.
struct Node {
  const char* name;
  Op op;
  int variant;  // which function, operator or reduction; for pools and resizes, max and bilinear
  std::vector<int> inputs;
  std::vector<double> numbers;

  bool is_size() const { return op < Op::kInput; }
  int64_t integer(size_t index) const { return int64_t(numbers[index]); }
  Dims integers(size_t first = 0) const { return Dims(numbers.begin() + first, numbers.end()); }
  Function function() const;
};

struct Graph {
  std::vector<Node> nodes;
  std::vector<int> inputs, outputs;

  // The text is untrusted. Throws BadArgument.
  static Graph parse(const std::string& text, int64_t weight_count);
};

// Throws BadArgument past kMostAxes or kMostElements, so that no index can overflow.
int64_t count_elements(const Dims& dims);

}  // namespace paddle_ext::network
