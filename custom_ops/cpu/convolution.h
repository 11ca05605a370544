// A convolution of NHWC images whose weights have been packed for its kernel.
#pragma once

#include <memory>

#include "core/conv_shape.h"
#include "core/function.h"
#include "cpu/precision.h"
#include "cpu/strided.h"

namespace paddle_ext::cpu {

// y = function(x * filters + bias + addend), for some of y's rows. They must lie end to end.
struct ConvRows {
  const ConvAxis &height, &width;
  Image x, y, addend;  // the addend's data may be null
  const Function& function;
  Range rows;
  Range parts;  // which of the convolution's parts() to compute
};

// [outputs, inputs / groups, height, width], as Paddle stores it. `bias` may be null.
struct Filters {
  const float *weights, *bias;
  int64_t outputs, inputs_a_group, height, width, groups;
  // The dilation, if the strides are 1 and both axes have the same one. 0 rules out tiles.
  int64_t spacing;
  Rounding rounding{};
  // Whether they are packed once for many runs, as in serving. Only then does an FFT repay its own.
  bool are_kept = false;

  int64_t taps() const { return height * width; }
};

// convolution.cc has a table of what each is, and when it is chosen.
enum class ConvKernel { kDepthwise, kWinograd, kFft, kWideWinograd, kImplicitGemm };
ConvKernel kernel_for(const Filters&);
// How many numbers that kernel keeps for each pair of an input and an output.
int64_t packed_taps(const Filters&);

class Convolution {
 public:
  // Packs the filters for kernel_for(them).
  static std::unique_ptr<Convolution> pack(const Filters&);
  virtual ~Convolution() = default;

  virtual void run(const ConvRows&) const = 0;
  // Sets of output channels that threads may share out.
  virtual int64_t parts() const = 0;
  // ConvRows::rows must start on a multiple of this. It is above 1 only for tiled kernels, which
  // also need the whole input image, and not a ring of its rows.
  virtual int64_t rows_together() const { return 1; }
  virtual bool takes_addend() const = 0;
  // If so, run() is given whole images, and has parallel loops of its own.
  virtual bool shares_its_own_work() const { return false; }

  int64_t weight_count() const { return weight_count_; }

 protected:
  explicit Convolution(const Filters& f) : weight_count_(f.outputs * f.inputs_a_group * f.taps()) {}

 private:
  int64_t weight_count_;
};

// The input rows that some output rows read, leaving out padding.
inline Range rows_read(const ConvAxis& axis, Range outputs) {
  const int64_t first = outputs.begin * axis.stride - axis.pad_before;
  const int64_t end = first + (outputs.size() - 1) * axis.stride + axis.reach();
  return {std::clamp<int64_t>(first, 0, axis.in), std::clamp<int64_t>(end, 0, axis.in)};
}

}  // namespace paddle_ext::cpu
