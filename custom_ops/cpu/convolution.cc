#include "cpu/convolution.h"

#include "cpu/dense/fft_convolution.h"
#include "cpu/depthwise/packed.h"

namespace paddle_ext::cpu {
namespace {

// With fewer channels, the time would go into the transforms.
bool suits_winograd(const Filters& f) {
  return f.groups == 1 && f.spacing >= 1 && f.spacing <= 4 &&
         std::min(f.inputs_a_group, f.outputs) >= 16;
}

template <class Packed>
std::unique_ptr<Convolution> make(const Filters& f) {
  return std::make_unique<Packed>(f);
}

int64_t own_taps(const Filters& f) { return f.taps(); }

// The first that takes the filters is used.
constexpr struct Kernel {
  ConvKernel name;
  bool (*takes)(const Filters&);
  std::unique_ptr<Convolution> (*pack)(const Filters&);
  int64_t (*packed_taps)(const Filters&);
} kKernels[] = {
    // float32. Tile: 7 or 14 pixels by a vector of channels. Packing: each vector's taps together.
    {ConvKernel::kDepthwise,
     [](const Filters& f) {
       return f.inputs_a_group == 1 && f.outputs == f.groups &&
              f.outputs >= float_lanes(Isa::kBaseline);
     },
     make<PackedDepthwise>, own_taps},
    // float32 and int16. Tile: F(4x4, 3x3). Packing: 36 GEMM matrices, four times the weights.
    // Wider layers have small images, on which reading those costs more than the products save.
    {ConvKernel::kWinograd,
     [](const Filters& f) {
       return suits_winograd(f) && f.height == 3 && f.width == 3 &&
              f.inputs_a_group * f.outputs <= 256 * 256;
     },
     make<WinogradConvolution>,
     [](const Filters& f) { return f.taps() + WinogradConvolution::kPoints; }},
    // float32. Tile: 16x16 or 24x24 inputs. Packing: a GEMM matrix for each frequency.
    {ConvKernel::kFft,
     [](const Filters& f) {
       return suits_winograd(f) && f.are_kept && std::min(f.height, f.width) >= 5 &&
              FftConvolution::side_for(f) > 0;
     },
     make<FftConvolution>,
     [](const Filters& f) {
       return f.taps() + 2 * FftConvolution::count_frequencies(FftConvolution::side_for(f));
     }},
    // float32 and int16. Tile: F(3x3, 3x3). Packing: 25 convolutions of a third the filter's side.
    {ConvKernel::kWideWinograd,
     [](const Filters& f) { return suits_winograd(f) && std::min(f.height, f.width) >= 5; },
     make<WideConvolution>,
     [](const Filters& f) {
       return f.taps() + WideConvolution::kPoints * ceil_div(f.height, 3) * ceil_div(f.width, 3);
     }},
    // float32, int16 and int8. Tile: the GEMM's. Packing: a GEMM matrix for each group.
    {ConvKernel::kImplicitGemm, [](const Filters&) { return true; }, make<DenseConvolution>,
     own_taps},
};

const Kernel& choose(const Filters& f) {
  return *std::find_if(std::begin(kKernels), std::end(kKernels),
                       [&](const Kernel& kernel) { return kernel.takes(f); });
}

}  // namespace

ConvKernel kernel_for(const Filters& f) { return choose(f).name; }

int64_t packed_taps(const Filters& f) { return choose(f).packed_taps(f); }

std::unique_ptr<Convolution> Convolution::pack(const Filters& f) { return choose(f).pack(f); }

}  // namespace paddle_ext::cpu
