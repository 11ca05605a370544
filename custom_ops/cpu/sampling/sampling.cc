#include "cpu/sampling/sampling.h"

#include "core/error.h"
#include "cpu/scratch.h"
#include "cpu/threads.h"

#define PADDLE_EXT_SIMD_SOURCE "cpu/sampling/simd.h"
#include "cpu/simd/for_each_isa.h"

namespace paddle_ext::cpu {
namespace {

// Bilinear samples are separable. So along each axis, a bin is one weight for each pixel it
// reaches.
class Bins {
 public:
  Bins(const RoiRules& rules, float low, float high, int64_t bins, int64_t pixels)
      : pixels_(pixels), reaches_(bins), weights_(bins * pixels) {
    constexpr float kMostSamples = 1 << 16;
    const float shift = rules.is_aligned ? 0.5f : 0, start = low * rules.scale - shift;
    const float length = high * rules.scale - shift - start;
    const float width = (rules.is_aligned ? length : std::max(length, 1.f)) / bins;
    const float samples = rules.samples > 0 ? rules.samples : std::ceil(width);
    require(std::isfinite(width) && samples <= kMostSamples, "roi_align: a box cannot reach from ",
            low, " to ", high);
    std::fill_n(weights_.data(), bins * pixels, 0.f);
    for (int64_t bin = 0; bin < bins; ++bin) {
      poll_interrupt(samples + pixels);
      Range& reach = reaches_[bin] = {pixels, 0};
      for (int sample = 0; sample < samples; ++sample) {
        const float place = start + width * (bin + (sample + 0.5f) / samples);
        if (place < -1 || place > pixels) continue;
        const float inside = std::clamp<float>(place, 0, pixels - 1);
        const int64_t first = std::min<int64_t>(inside, pixels - 1),
                      second = std::min(first + 1, pixels - 1);
        weights_[bin * pixels + first] += (first + 1 - inside) / samples;
        weights_[bin * pixels + second] += (inside - first) / samples;
        reach = {std::min(reach.begin, first), std::max(reach.end, second + 1)};
      }
    }
  }

  Taps operator[](int64_t bin) const { return {reaches_[bin], &weights_[bin * pixels_]}; }

 private:
  int64_t pixels_;
  Scratch<Range> reaches_;
  Scratch<float> weights_;
};

}  // namespace

void pool_row(bool takes_max, Image x, int64_t channels, Window down,
              const std::vector<Window>& across, Matrix out) {
  assert(down.inputs.end <= x.rows_held && out.column_step == 1);
  (takes_max ? PADDLE_EXT_FOR_ACTIVE_ISA(pool<true>) : PADDLE_EXT_FOR_ACTIVE_ISA(pool<false>))(
      x, channels, down, across, out);
}

void pick_row(Image x, int64_t channels, Blend down, const std::vector<Blend>& across, Matrix out) {
  assert(out.column_step == 1);
  PADDLE_EXT_FOR_ACTIVE_ISA(resize<false>)(x, channels, down, across, out);
}

void blend_row(Image x, int64_t channels, Blend down, const std::vector<Blend>& across,
               Matrix out) {
  assert(out.column_step == 1);
  PADDLE_EXT_FOR_ACTIVE_ISA(resize<true>)(x, channels, down, across, out);
}

void unpool_row(bool takes_max, Image x, Image dx, int64_t channels, Window down,
                const std::vector<Window>& across, Matrix dy) {
  PADDLE_EXT_FOR_ACTIVE_ISA(unpool)(takes_max, x, dx, channels, down, across, dy);
}

void unblend_row(bool blends, Image dx, int64_t channels, Blend down,
                 const std::vector<Blend>& across, Matrix dy) {
  PADDLE_EXT_FOR_ACTIVE_ISA(unblend)(blends, dx, channels, down, across, dy);
}

void unsample_points(bool aligns_corners, Image x, Image dx, Matrix points, Matrix dpoints,
                     Matrix dy, Extent extent) {
  PADDLE_EXT_FOR_ACTIVE_ISA(unsample)({false, aligns_corners, GridRules::kZeros}, x, dx, points,
                                      dpoints, dy, extent);
}

void sample_points(const GridRules& rules, Image x, Matrix points, Matrix out, Extent extent) {
  assert(out.column_step == 1 && points.column_step == 1);
  PADDLE_EXT_FOR_ACTIVE_ISA(sample)(rules, x, points, out, extent);
}

void align_box(const RoiRules& rules, Image x, int64_t channels, const float* box, Image out) {
  const Bins down(rules, box[1], box[3], out.rows_held, x.rows_held),
      across(rules, box[0], box[2], out.width, x.width);
  for (int64_t row = 0; row < out.rows_held; ++row) {
    for (int64_t column = 0; column < out.width; ++column) {
      PADDLE_EXT_FOR_ACTIVE_ISA(weigh)(x, channels, down[row], across[column],
                                       out.row(row) + column * out.pixel_step);
    }
  }
}

}  // namespace paddle_ext::cpu
