// The steps of a plan: each binds a kernel to the views that it reads and writes. None is empty.
#pragma once

#include <functional>

#include "core/function.h"
#include "cpu/dense/matrix.h"
#include "cpu/norm/rows.h"
#include "cpu/sampling/sampling.h"
#include "network/view.h"

namespace paddle_ext::network {

using Step = std::function<void(const Buffers&)>;

// cpu::parallel_for, with denormal numbers taken for zero on every thread.
void in_parallel(int64_t units, double operations, const std::function<void(Range)>& body);

// These take views of any layout, and of one shape.
Step map_step(const Function&, const View& x, const View& out);
Step combine_step(Operator, const Function&, const View& a, const View& b, const View& out);
Step fill_step(float value, const View& out);

// x is `out` with one more axis, the last, which is reduced.
Step reduce_step(cpu::Reduction, const View& x, const View& out);

// These take views from View::as_rows. `addend` need not exist.
Step softmax_step(const View& x, const View& out);
Step layer_norm_step(const View& x, const View& scale, const View& bias, float epsilon,
                     const View& out);
Step linear_step(const View& x, const cpu::PackedMatrix&, const View& addend, const Function&,
                 const View& out);

// The batch axes are broadcast, and the columns of `a` and `out` lie side by side.
Step matmul_step(const View& a, const View& b, const Function&, const View& out);

// These take channels-last images.
Step pool_step(bool takes_max, const View& x, std::vector<cpu::Window> down,
               std::vector<cpu::Window> across, const View& out);
Step resize_step(bool blends, const View& x, std::vector<cpu::Blend> down,
                 std::vector<cpu::Blend> across, const View& out);

// The images of a channels-last view, which finds each one's place in a run.
struct Images {
  int buffer = -1;
  int64_t offset = 0, height = 0, width = 0, channels = 0, pixel_step = 0;

  Images() = default;
  explicit Images(const View&);

  cpu::Image at(const Buffers& buffers, int64_t image) const {
    if (buffer < 0) return {};
    return {buffers[buffer] + offset + image * height * width * pixel_step, width, pixel_step,
            height};
  }
  int64_t bytes_a_row() const { return width * cpu::pixel_step_for(channels) * sizeof(float); }
};

}  // namespace paddle_ext::network
