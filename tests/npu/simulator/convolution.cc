// Stands in for the convolutions of libopapi.so, or libopapi_nn.so.
#include "cann.h"

namespace {

Sizes pair_within(const aclIntArray* array, int64_t least, int64_t most) {
  demand(array, "an array is null", kNullParameter);
  demand(array->values.size() == 2, "an array does not hold two values");
  for (int64_t value : array->values)
    demand(value >= least && value <= most, "a value is out of range");
  return array->values;
}

// A checked convolution, with the precision that the cube unit gives its operands.
struct Geometry {
  Array x, weight, y;
  Sizes stride, padding, dilation;
  int digits = 24;

  Geometry(const aclTensor* input, const aclTensor* filters, const aclTensor* output,
           const aclIntArray* strides, const aclIntArray* paddings, const aclIntArray* dilations,
           int cube_math_type)
      : stride(pair_within(strides, 1, 63)),
        padding(pair_within(paddings, 0, 255)),
        dilation(pair_within(dilations, 1, 255)) {
    demand(chip_family() != Family::k310B, "unsupported chip", kRuntimeError);
    demand(input, "the input is null", kNullParameter);
    for (const aclTensor* tensor : {input, filters, output})
      check_tensor(tensor, 4, kNchw, input->type);
    x = *input, weight = *filters, y = *output;
    demand(x.dims[1] <= 65535, "too many channels");
    demand(weight.dims[1] == 1 && weight.dims[0] % x.dims[1] == 0, "weight is not depthwise");
    demand(y.dims[0] == x.dims[0] && y.dims[1] == weight.dims[0], "wrong output batch or channels");
    for (int axis = 0; axis < 2; ++axis) {
      const int64_t room =
          x.dims[2 + axis] + 2 * padding[axis] - dilation[axis] * (weight.dims[2 + axis] - 1) - 1;
      demand(room >= 0 && y.dims[2 + axis] == room / stride[axis] + 1, "wrong output size");
    }

    demand(cube_math_type >= 0 && cube_math_type <= 3, "unknown cubeMathType");
    demand(x.type != kBrainFloat || cube_math_type != 2, "USE_FP16 does not take BF16");
    if (x.type != kFloat) return;
    demand(chip_family() == Family::kA2OrLater || cube_math_type == 1 || cube_math_type == 2,
           "this chip's cube has no FLOAT");
    const bool in_half = cube_math_type == 2 || chip_family() != Family::kA2OrLater;
    digits = in_half ? 11 : cube_math_type == 0 ? 24 : 12;
  }

  double operand(const Array& array, const Sizes& index) const {
    return round_to(array.get(index), digits);
  }

  // Calls visit(output index, input index, weight index) for every product.
  template <class Visit>
  void for_each_product(const Visit& visit) const {
    for_each_index(y.dims, [&](const Sizes& out) {
      for (int64_t i = 0; i < weight.dims[2]; ++i) {
        for (int64_t j = 0; j < weight.dims[3]; ++j) {
          const int64_t row = out[2] * stride[0] + i * dilation[0] - padding[0];
          const int64_t column = out[3] * stride[1] + j * dilation[1] - padding[1];
          if (row < 0 || row >= x.dims[2] || column < 0 || column >= x.dims[3]) continue;
          visit(out, Sizes{out[0], out[1] / (y.dims[1] / x.dims[1]), row, column},
                Sizes{out[1], 0, i, j});
        }
      }
    });
  }

  template <class Visit>
  static void for_each_index(const Sizes& dims, const Visit& visit) {
    for (Sizes index(dims.size()); index[0] < dims[0];) {
      visit(index);
      for (size_t axis = dims.size() - 1; ++index[axis] == dims[axis] && axis > 0; --axis)
        index[axis] = 0;
    }
  }
};

// Accumulates in double, and rounds into the array once.
class Sums {
 public:
  explicit Sums(const Array& target) : target_(target) {
    size_t count = 1;
    for (int64_t size : target.dims) count *= size;
    sums_.resize(count);
  }

  double& operator[](const Sizes& index) {
    int64_t position = 0;
    for (size_t axis = 0; axis < index.size(); ++axis)
      position = position * target_.dims[axis] + index[axis];
    return sums_[position];
  }

  void write() {
    Geometry::for_each_index(target_.dims,
                             [&](const Sizes& index) { target_.set(index, (*this)[index]); });
  }

 private:
  Array target_;
  std::vector<double> sums_;
};

void check_bias(const aclTensor* bias, const Geometry& g) {
  check_tensor(bias, 1, kNd, g.x.type);
  demand(bias->dims[0] == g.weight.dims[0], "wrong bias length");
}

}  // namespace

extern "C" {

int aclnnConvDepthwise2dGetWorkspaceSize(const aclTensor* self, const aclTensor* weight,
                                         const aclIntArray* kernelSize, const aclTensor* bias,
                                         const aclIntArray* stride, const aclIntArray* padding,
                                         const aclIntArray* dilation, aclTensor* out,
                                         int8_t cubeMathType, uint64_t* workspaceSize,
                                         aclOpExecutor** executor) {
  return first_phase("aclnnConvDepthwise2d", workspaceSize, executor, [&] {
    const Geometry g(self, weight, out, stride, padding, dilation, cubeMathType);
    demand(pair_within(kernelSize, 1, INT64_MAX) == Sizes{g.weight.dims[2], g.weight.dims[3]},
           "kernelSize is not the weight's");
    if (bias) check_bias(bias, g);
    sim::count("cubeMathType " + std::to_string(cubeMathType));
    return [g, offsets = bias ? Array(*bias) : Array{}] {
      Sums y(g.y);
      if (offsets.data)
        g.for_each_index(g.y.dims, [&](const Sizes& o) { y[o] = offsets.get({o[1]}); });
      g.for_each_product([&](const Sizes& o, const Sizes& i, const Sizes& w) {
        y[o] += g.operand(g.x, i) * g.operand(g.weight, w);
      });
      y.write();
    };
  });
}

int aclnnConvolutionBackwardGetWorkspaceSize(
    const aclTensor* gradOutput, const aclTensor* input, const aclTensor* weight,
    const aclIntArray* biasSizes, const aclIntArray* stride, const aclIntArray* padding,
    const aclIntArray* dilation, bool transposed, const aclIntArray* outputPadding, int groups,
    const aclBoolArray* outputMask, int8_t cubeMathType, aclTensor* gradInput,
    aclTensor* gradWeight, aclTensor* gradBias, uint64_t* workspaceSize, aclOpExecutor** executor) {
  return first_phase("aclnnConvolutionBackward", workspaceSize, executor, [&] {
    const Geometry g(input, weight, gradOutput, stride, padding, dilation, cubeMathType);
    pair_within(outputPadding, 0, 0);
    demand(std::max(g.weight.dims[2], g.weight.dims[3]) <= 255, "the filter is too large");
    demand(biasSizes && outputMask, "biasSizes or outputMask is null", kNullParameter);
    demand(!transposed && groups == g.x.dims[1], "not a depthwise convolution");
    demand(biasSizes->values == Sizes{g.weight.dims[0]} && outputMask->values.size() == 3,
           "bad biasSizes or outputMask");
    check_tensor(gradInput, 4, kNchw, g.x.type);
    check_tensor(gradWeight, 4, kNchw, g.x.type);
    check_bias(gradBias, g);
    demand(gradInput->dims == g.x.dims && gradWeight->dims == g.weight.dims,
           "wrong gradient shape");
    for (int i = 0; i < 3; ++i) sim::count("gradient " + std::to_string(i), outputMask->values[i]);
    return [g, mask = outputMask->values,
            sums = std::vector{Sums(*gradInput), Sums(*gradWeight), Sums(*gradBias)}]() mutable {
      g.for_each_product([&](const Sizes& o, const Sizes& i, const Sizes& w) {
        sums[0][i] += g.operand(g.y, o) * g.operand(g.weight, w);
        sums[1][w] += g.operand(g.y, o) * g.operand(g.x, i);
      });
      g.for_each_index(g.y.dims, [&](const Sizes& o) { sums[2][{o[1]}] += g.y.get(o); });
      for (int i = 0; i < 3; ++i) {
        if (mask[i]) sums[i].write();
      }
    };
  });
}

int aclnnConvDepthwise2d(void* workspace, uint64_t size, aclOpExecutor* executor, void* stream) {
  return second_phase("aclnnConvDepthwise2d", workspace, size, executor, stream);
}

int aclnnConvolutionBackward(void* workspace, uint64_t size, aclOpExecutor* executor,
                             void* stream) {
  return second_phase("aclnnConvolutionBackward", workspace, size, executor, stream);
}
}
