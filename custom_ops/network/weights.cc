#include "network/weights.h"

#include <map>

#include "core/memory.h"

namespace paddle_ext::network {
namespace {

struct Constant {
  const float* data;
  Dims dims;
};

// Constants may overlap, so their packed size has no bound in the file's.
class Budget {
 public:
  void spend(double rows, double columns) {
    bytes_ += (rows + 1) * (columns + cpu::float_lanes(cpu::Isa::kAvx512)) * sizeof(float);
    require_room({1}, std::min(bytes_, 0x1p60), host_memory_bytes(),
                 "the stored graph's weights do not fit");
  }

 private:
  double bytes_ = 0;
};

std::unique_ptr<cpu::Convolution> pack_transposed(const Node& node, const Constant& weight,
                                                  const Constant& bias, Budget& budget) {
  const int64_t groups = node.numbers.back(), inputs = weight.dims[0] / groups,
                outputs = weight.dims[1];
  const int64_t height = weight.dims[2], width = weight.dims[3];
  const Dims stride{node.integer(0), node.integer(1)}, dilation{node.integer(2), node.integer(3)};
  const Dims taps{(height - 1) * dilation[0] / stride[0] + 1,
                  (width - 1) * dilation[1] / stride[1] + 1};
  const int64_t phases = stride[0] * stride[1];
  budget.spend(double(weight.dims[0]) * taps[0] * taps[1], double(phases) * outputs);

  std::vector<float> filters(groups * phases * outputs * inputs * taps[0] * taps[1]), biases;
  const float* from = weight.data;
  for (int64_t input = 0; input < weight.dims[0]; ++input) {
    for (int64_t output = 0; output < outputs; ++output) {
      for (int64_t tap = 0; tap < height * width; ++tap) {
        const int64_t y = tap / width * dilation[0], x = tap % width * dilation[1];
        const int64_t phase = y % stride[0] * stride[1] + x % stride[1];
        const int64_t filter = (input / inputs * phases + phase) * outputs + output;
        const int64_t flipped =
            (taps[0] - 1 - y / stride[0]) * taps[1] + taps[1] - 1 - x / stride[1];
        filters[(filter * inputs + input % inputs) * taps[0] * taps[1] + flipped] = *from++;
      }
    }
  }
  for (int64_t set = 0; set < groups * phases; ++set) {
    const float* const first = bias.data + set / phases * outputs;
    biases.insert(biases.end(), first, first + outputs);
  }
  return cpu::Convolution::pack({filters.data(), biases.data(), int64_t(biases.size()), inputs,
                                 taps[0], taps[1], groups, true});
}

Packed pack(const Node& node, const Constant& weight, const Constant& bias, Budget& budget) {
  const Dims& dims = weight.dims;
  const bool is_linear = node.op == Op::kLinear;
  const int64_t groups = is_linear ? 1 : node.numbers.back(), count = count_elements(dims);
  require(dims.size() == (is_linear ? 2 : 4) && count > 0 && groups > 0 && dims[0] % groups == 0 &&
              bias.dims == Dims{node.op == Op::kConv ? dims[0] : dims[1] * groups},
          "the stored graph is damaged: a ", node.name, " of ", groups,
          " groups has weights of shape ", dims, " and a bias of shape ", bias.dims);
  Packed packed;
  if (is_linear) {
    budget.spend(dims[0], dims[1]);
    const auto matrix = std::make_shared<cpu::PackedMatrix>(dims[0], dims[1]);
    matrix->pack({const_cast<float*>(weight.data), dims[1]}, bias.data);
    packed.matrix = matrix;
  } else if (node.op == Op::kConv) {
    const bool is_unit_step = std::count(&node.numbers[0], &node.numbers[4], 1) == 4;
    budget.spend(count / dims[0] * groups, dims[0] / groups);
    packed.convolution = cpu::Convolution::pack(
        {weight.data, bias.data, dims[0], dims[1], dims[2], dims[3], groups, is_unit_step});
  } else {
    packed.convolution = pack_transposed(node, weight, bias, budget);
  }
  return packed;
}

}  // namespace

std::vector<Packed> pack_weights(const Graph& graph, const float* weights) {
  const auto constant = [&](int index) {
    return Constant{weights + graph.nodes[index].integer(0), graph.nodes[index].integers(1)};
  };
  Budget budget;
  std::map<std::pair<Op, std::vector<std::vector<double>>>, Packed> layers;
  std::vector<Packed> packed;
  for (const Node& node : graph.nodes) {
    packed.emplace_back();
    if (node.op != Op::kConv && node.op != Op::kConvTranspose && node.op != Op::kLinear) continue;
    const int weight = node.inputs[1], bias = node.inputs[2];
    const auto [layer, is_new] = layers.try_emplace(
        {node.op, {node.numbers, graph.nodes[weight].numbers, graph.nodes[bias].numbers}});
    if (is_new) layer->second = pack(node, constant(weight), constant(bias), budget);
    packed.back() = layer->second;
  }
  return packed;
}

}  // namespace paddle_ext::network
