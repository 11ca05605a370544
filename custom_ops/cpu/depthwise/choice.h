// Which of the kernels of depthwise.h runs a pass. choice.cc has their table.
#pragma once

#include "cpu/depthwise/tile_plan.h"

namespace paddle_ext::cpu {

// The filter's gradient walks the tensors as the forward pass does, so it counts as that.
enum class Direction { kForward, kInputGradient };

// The shape and the instruction set decide it, and never the number of threads.
DepthwiseKernel choose_kernel(const ConvShape&, Direction, Registers);

}  // namespace paddle_ext::cpu
