#include "network/shapes.h"

#include <numeric>
#include <utility>

#include "core/range.h"

namespace paddle_ext::network {
namespace {

// Nodes that slide a window start with the same eight numbers, where a pool has its taps in place
// of dilations.
ConvOptions window_options(const Node& node, bool same_padding) {
  const auto list = [&](int begin, int end) {
    return std::vector<int>(node.numbers.begin() + begin, node.numbers.begin() + end);
  };
  return {list(0, 2), list(4, 8), list(2, 4), same_padding};
}

Dims broadcast(const Dims& a, const Dims& b) {
  Dims dims = a.size() >= b.size() ? a : b;
  const Dims& shorter = a.size() >= b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    int64_t& size = dims[dims.size() - shorter.size() + i];
    require(size == shorter[i] || size == 1 || shorter[i] == 1, "the shapes ", a, " and ", b,
            " do not broadcast");
    if (size == 1) size = shorter[i];
  }
  return dims;
}

int64_t axis_of(const Dims& x, int64_t axis) {
  require(axis < int64_t(x.size()), "shape ", x, " has no axis ", axis);
  return axis;
}

void check_image(const Dims& x) {
  require(x.size() == 4 && x[2] > 0 && x[3] > 0, "x must be images of shape [N, C, H, W], got ", x);
}

void check_rows(const Dims& x, int64_t columns) {
  require(!x.empty() && x.back() == columns, "x must have ", columns,
          " numbers along its last axis, got shape ", x);
}

int64_t size_arithmetic(Op op, int64_t a, int64_t b) {
  if (op == Op::kSizeAdd || op == Op::kSizeMultiply) {
    const double rough = op == Op::kSizeAdd ? double(a) + b : double(a) * b;
    require(std::abs(rough) <= kMostElements, "a size of ", rough, " is too large");
    return op == Op::kSizeAdd ? a + b : a * b;
  }
  require(b > 0 && (op == Op::kSizeFloorDivide || a % b == 0), "a size of ", a,
          " cannot be cut into ", b, " equal parts");
  return floor_div(a, b);
}

Dims reshaped(const Dims& x, Dims dims) {
  const Dims asked = dims;
  const int64_t count = count_elements(x);
  if (const auto free = std::find(dims.begin(), dims.end(), -1); free != dims.end()) {
    *free = 1;
    *free = count / std::max<int64_t>(count_elements(dims), 1);
  }
  require(count_elements(dims) == count, "shape ", x, " cannot become ", asked);
  return dims;
}

class Inference {
 public:
  Inference(const Node& node, const std::vector<Dims>& known) : node_(node), known_(known) {}

  Dims result() const {
    if (node_.op == Op::kNumber) return {node_.integer(0)};
    if (node_.op == Op::kConstant) return node_.integers(1);
    Dims x = input(0);
    switch (node_.op) {
      case Op::kExtent:
        return {x[axis_of(x, node_.integer(0))]};
      case Op::kSizeAdd:
      case Op::kSizeMultiply:
      case Op::kSizeFloorDivide:
      case Op::kSizeDivide:
        return {size_arithmetic(node_.op, size(0), size(1))};
      case Op::kConv:
      case Op::kConvTranspose:
        return convolved(x, input(1));
      case Op::kLinear:
        check_rows(x, input(1)[0]);
        x.back() = input(1)[1];
        return x;
      case Op::kMatmul:
        return multiplied(x, input(1));
      case Op::kOperator:
        return broadcast(x, input(1));
      case Op::kReduce:
        for (int64_t axis : node_.integers()) {
          require(x[axis_of(x, axis)] > 0, "axis ", axis, " of shape ", x, " is empty");
          x[axis] = 1;
        }
        return x;
      case Op::kSoftmax:
        axis_of(x, 0);
        return x;
      case Op::kLayerNorm:
        axis_of(x, 0);
        require(input(1).size() == 1 && input(1) == input(2), "its scale and bias must be alike");
        if (input(1)[0] != 1) check_rows(x, input(1)[0]);
        return x;
      case Op::kPool:
        check_image(x);
        return {x[0], x[1], pool_axis(node_, 0, x[2]).out, pool_axis(node_, 1, x[3]).out};
      case Op::kAdaptivePool:
        check_image(x);
        return {x[0], x[1], node_.integer(0), node_.integer(1)};
      case Op::kResize:
        check_image(x);
        return {x[0], x[1], resized(x, 0), resized(x, 1)};
      case Op::kReshape:
        return reshaped(x, sizes_from(1));
      case Op::kTranspose:
        return transposed(x, node_.integers());
      case Op::kSlice: {
        int64_t& along = x[axis_of(x, node_.integer(0))];
        along = slice_of(along, size(1), size(2), node_.integer(1)).count;
        return x;
      }
      case Op::kExpand:
        count_elements(sizes_from(1));
        return broadcast(x, sizes_from(1));
      case Op::kConcat:
        return joined(x, axis_of(x, node_.integer(0)));
      case Op::kPad:
        require(node_.numbers.size() == 1 + 2 * x.size(), "it needs two pads for each axis of ", x);
        for (size_t i = 0; i < x.size(); ++i)
          x[i] += node_.integer(1 + 2 * i) + node_.integer(2 + 2 * i);
        return x;
      default:
        return x;
    }
  }

 private:
  const Dims& input(size_t index) const { return known_[node_.inputs[index]]; }
  int64_t size(size_t index) const { return input(index)[0]; }

  Dims sizes_from(size_t first) const {
    Dims sizes;
    for (size_t i = first; i < node_.inputs.size(); ++i) sizes.push_back(size(i));
    return sizes;
  }

  // Packing has checked the weights.
  Dims convolved(const Dims& x, const Dims& weight) const {
    check_image(x);
    const bool is_plain = node_.op == Op::kConv;
    const int64_t grouped = weight[1] * int64_t(node_.numbers.back());
    const int64_t channels = is_plain ? grouped : weight[0];
    require(x[1] == channels, "x must have ", channels, " channels, got ", x[1], " in shape ", x);
    const auto axis = is_plain ? conv_axis : transposed_axis;
    return {x[0], is_plain ? weight[0] : grouped, axis(node_, 0, x[2], weight[2]).out,
            axis(node_, 1, x[3], weight[3]).out};
  }

  static Dims multiplied(const Dims& a, const Dims& b) {
    require(a.size() >= 2 && b.size() >= 2 && a.back() == b.end()[-2] && a.back() > 0,
            "matrices of shapes ", a, " and ", b, " cannot be multiplied");
    return broadcast({a.begin(), a.end() - 2}, {b.begin(), b.end() - 2}) +
           Dims{a.end()[-2], b.back()};
  }

  // Paddle scales in float32.
  int64_t resized(const Dims& x, size_t axis) const {
    const float scale = node_.numbers[axis];
    const double out = scale > 0 ? x[2 + axis] * scale : size(1 + axis);
    require(out >= 1 && out <= 1 << 24, "images of shape ", x, " cannot be resized to ", out);
    return int64_t(out);
  }

  static Dims transposed(const Dims& x, const Dims& order) {
    Dims dims(x.size());
    std::iota(dims.begin(), dims.end(), 0);
    require(std::is_permutation(order.begin(), order.end(), dims.begin(), dims.end()), order,
            " is not an order of the axes of ", x);
    for (size_t i = 0; i < x.size(); ++i) dims[i] = x[order[i]];
    return dims;
  }

  Dims joined(Dims dims, int64_t axis) const {
    for (size_t i = 1; i < node_.inputs.size(); ++i) {
      Dims part = input(i);
      const int64_t length = std::exchange(part[axis_of(part, axis)], dims[axis]);
      require(part == dims, "the shapes ", input(0), " and ", input(i),
              " may differ only along axis ", axis);
      dims[axis] += length;
    }
    return dims;
  }

  const Node& node_;
  const std::vector<Dims>& known_;
};

}  // namespace

ConvAxis conv_axis(const Node& node, size_t axis, int64_t in, int64_t taps) {
  return make_axis(axis, in, taps, window_options(node, node.integer(8)));
}

ConvAxis transposed_axis(const Node& node, size_t axis, int64_t in, int64_t taps) {
  ConvAxis a = make_axis(axis, kUnknown, taps, window_options(node, false));
  a.in = in;
  a.out = (in - 1) * a.stride + a.reach() - a.pad_before - a.pad_after + node.integer(8 + axis);
  require(a.out > 0, "the padding leaves nothing of an input of size ", in);
  return a;
}

ConvAxis pool_axis(const Node& node, size_t axis, int64_t in) {
  const bool is_same = node.integer(8), rounds_up = node.integer(9);
  ConvOptions options = window_options(node, is_same);
  const int taps = std::exchange(options.dilations, {1, 1})[axis];
  ConvAxis a = make_axis(axis, is_same ? in : kUnknown, taps, options);
  a.in = in;
  // Paddle truncates, which lets a window be larger than the image.
  a.out = (in + a.pad_before + a.pad_after - taps + (rounds_up ? a.stride - 1 : 0)) / a.stride + 1;
  require(a.out > 0, "an input of size ", in, " is too small for a window of ", taps);
  return a;
}

Stretch slice_of(int64_t size, int64_t begin, int64_t end, int64_t step) {
  const auto index = [=](int64_t i) { return std::clamp<int64_t>(i < 0 ? i + size : i, 0, size); };
  return {index(begin), std::max<int64_t>(ceil_div(index(end) - index(begin), step), 0)};
}

std::vector<Dims> infer_shapes(const Graph& graph, const std::vector<Dims>& inputs) {
  require(inputs.size() == graph.inputs.size(), "the stored graph takes ", graph.inputs.size(),
          " inputs, got ", inputs.size());
  std::vector<Dims> known;
  known.reserve(graph.nodes.size());
  size_t next_input = 0;
  for (const Node& node : graph.nodes) {
    try {
      if (node.op == Op::kInput) {
        const Dims &given = inputs[next_input++], declared = node.integers();
        require(
            std::equal(given.begin(), given.end(), declared.begin(), declared.end(), could_match),
            "it must have shape ", declared, ", where -1 is any size, got ", given);
        known.push_back(given);
      } else {
        known.push_back(Inference(node, known).result());
      }
      if (!node.is_size()) count_elements(known.back());
    } catch (const BadArgument& error) {
      throw BadArgument(
          message(node.name, ": ", error.what(), "; the inputs have shapes ", inputs));
    }
  }
  return known;
}

}  // namespace paddle_ext::network
