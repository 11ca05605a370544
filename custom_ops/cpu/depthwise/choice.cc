// Which of the kernels of depthwise.h runs a pass.
#include "cpu/context.h"
#include "cpu/depthwise/tile_plan.h"
#include "cpu/depthwise/window_plan.h"

namespace paddle_ext::cpu {
namespace {

struct Job {
  const ConvShape& shape;
  bool is_forward;
  Registers registers;
};

bool always(const Job&) { return true; }

bool is_float_nchw_3x3(const Job& job) {
  const ConvShape& s = job.shape;
  return job.registers.element_bytes == 4 && !s.channels_last && s.height.taps == 3 &&
         s.width.taps == 3;
}

bool flat_applies(const Job& job) {
  const auto keeps_size = [](const ConvAxis& a) {
    return a.stride == 1 && a.dilation == 1 && a.pad_before == 1 && a.out == a.in;
  };
  const ConvShape& s = job.shape;
  return is_float_nchw_3x3(job) && s.multiplier() == 1 && keeps_size(s.height) &&
         keeps_size(s.width);
}

// On larger planes its masks outgrow L1, and a block of rows wastes less.
bool flat_wins(const Job& job) {
  const int64_t height = job.shape.height.in, width = job.shape.width.in;
  return height * width <= 2048 && (width <= 40 || height < 8);
}

bool windows_applies(const Job& job) {
  const ConvShape& s = job.shape;
  if (!is_float_nchw_3x3(job) || (!job.is_forward && s.multiplier() > 1)) return false;
  const WindowPlan plan = job.is_forward ? WindowPlan::forward(s) : WindowPlan::input_gradient(s);
  return plan.y.fits() && plan.x.fits() && plan.x.reads_nearby() &&
         plan.x.targets >= job.registers.lanes * plan.x.up;
}

// In narrower rows the edges cost more than transposing the planes would.
bool windows_wins(const Job& job) {
  return (job.is_forward ? job.shape.width.out : job.shape.width.in) >= 20;
}

bool channels_applies(const Job& job) {
  const ConvShape& s = job.shape;
  return s.channels_last && s.multiplier() == 1 && s.channels >= job.registers.lanes;
}

// With one channel, NHWC is NCHW.
bool transposed_applies(const Job& job) {
  return !job.shape.channels_last || job.shape.out_channels == 1;
}

// Against kColumns, and only while a vector of planes stays in L2.
bool transposed_wins(const Job& given) {
  const Correlation job = given.is_forward ? Correlation::forward(given.shape)
                                           : Correlation::input_gradient(given.shape);
  const Registers registers = given.registers;
  const Layout &source = job.source, &target = job.target;
  const int64_t lanes = registers.lanes, pixels = source.pixels() + target.pixels();
  if (pixels * lanes * registers.element_bytes > 256 << 10) return false;

  // Rough cycles for one plane, fitted to measurements. Columns waste the lanes past a row's end,
  // copy each row and pay for each plane. Channels waste the lanes past the last channel and
  // transpose each pixel, but skip the taps that fall on horizontal padding.
  constexpr double kPlane = 150, kTile = 24, kRow = 8, kCopy = 2, kTranspose = 4;
  const Pass& across = job.horizontal.front();
  const double taps = job.mean_taps(job.vertical) * job.mean_taps(job.horizontal);
  const auto per_output = [&](double taps, const Pass& along) {
    return taps + kTile / std::min<int64_t>(along.outputs, registers.tile_outputs());
  };
  const auto copy_rows = [&](const Layout& image, int64_t strips) {
    return image.height * strips * (kRow + kCopy * ceil_div(image.width, lanes));
  };
  const int64_t phases = job.horizontal.size();
  const double columns = kPlane + copy_rows(source, std::min(across.stride, across.taps)) +
                         (phases > 1 ? copy_rows(target, phases) : 0) +
                         target.height * phases * ceil_div(across.outputs, lanes) *
                             per_output(taps, job.vertical.front());
  const double on_image = std::max(0.5, 1 - across.taps * across.spacing / (4.0 * source.width));
  const double channels =
      (target.pixels() * per_output(taps * on_image, across) + pixels * kTranspose) *
      ceil_div(target.channels, lanes) / target.channels;
  return channels <= columns;
}

// The first that applies and wins is used. float64 has only the last three, for a quick build.
constexpr struct Kernel {
  DepthwiseKernel name;
  bool (*applies)(const Job&);
  bool (*wins)(const Job&);
} kKernels[] = {
    // Tile: one vector along a whole plane. Packing: none.
    {DepthwiseKernel::kFlat, flat_applies, flat_wins},
    // Tile: 4 or 8 rows by a vector of columns. Packing: none.
    {DepthwiseKernel::kWindows, windows_applies, windows_wins},
    // Tile: up to 14 pixels of a row by a vector of channels. Packing: the filters.
    {DepthwiseKernel::kChannels, channels_applies, always},
    // Tile: as kChannels. Packing: the filters, and a vector of planes transposed to NHWC and back.
    {DepthwiseKernel::kTransposed, transposed_applies, transposed_wins},
    // Tile: up to 14 rows by a vector of columns. Packing: a padded band of rows.
    {DepthwiseKernel::kColumns, always, always},
};

}  // namespace

DepthwiseKernel choose_kernel(const ConvShape& shape, Direction direction, Registers registers) {
  const Job job{shape, direction == Direction::kForward, registers};
  const DepthwiseKernel forced = context().diagnostics.forced_depthwise_kernel;
  for (const Kernel& kernel : kKernels) {
    if (kernel.name == forced && kernel.applies(job)) return forced;
  }
  const auto is_best = [&](const Kernel& kernel) {
    return kernel.applies(job) && kernel.wins(job);
  };
  return std::find_if(std::begin(kKernels), std::end(kKernels), is_best)->name;
}

}  // namespace paddle_ext::cpu
