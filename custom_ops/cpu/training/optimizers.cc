#include "cpu/training/optimizers.h"

#include <cmath>
#include <numeric>
#include <vector>

#include "cpu/threads.h"

namespace paddle_ext::cpu {
namespace {

// What a clip makes of one parameter's gradients.
struct Scaling {
  float gain = 1, low = -INFINITY, high = INFINITY;
  bool is_stored = false;
};

}  // namespace
}  // namespace paddle_ext::cpu

#define PADDLE_EXT_SIMD_SOURCE "cpu/training/optimizers_simd.h"
#include "cpu/simd/for_each_isa.h"

namespace paddle_ext::cpu {
namespace {

// The work items. Their bounds are fixed, so that no sum depends on the number of threads.
struct Stretch {
  int64_t parameter;
  Range numbers;
};
constexpr int64_t kStretch = 16 << 10;

std::vector<double> squared_norms(const ParameterUpdate* updates, int64_t count,
                                  const std::vector<Stretch>& stretches, double numbers) {
  std::vector<double> parts(stretches.size()), sums(count);
  in_parallel(stretches.size(), 2 * numbers, [&](Range items) {
    for (int64_t i = items.begin; i < items.end; ++i) {
      const ParameterUpdate& update = updates[stretches[i].parameter];
      const Range own = stretches[i].numbers;
      if (update.is_clipped)
        parts[i] = PADDLE_EXT_FOR_ACTIVE_ISA(sum_squares)(update.gradients + own.begin, own.size());
    }
  });
  for (size_t i = 0; i < parts.size(); ++i) sums[stretches[i].parameter] += parts[i];
  return sums;
}

Scaling scaling_to(float limit, double squared_norm, bool is_stored) {
  const float norm = std::sqrt(squared_norm);
  if (norm <= limit) return {};
  return {limit / norm, -INFINITY, INFINITY, is_stored};
}

}  // namespace

void update_parameters(const ParameterUpdate* updates, int64_t count, const GradientClip& clip) {
  std::vector<Stretch> stretches;
  double numbers = 0;
  for (int64_t i = 0; i < count; numbers += updates[i++].count) {
    for_each_block({0, updates[i].count}, kStretch,
                   [&](Range own) { stretches.push_back({i, own}); });
  }

  const bool needs_norms = clip.kind == clip.kByNorm || clip.kind == clip.kByGlobalNorm;
  const std::vector<double> squares =
      needs_norms ? squared_norms(updates, count, stretches, numbers) : std::vector<double>{};
  const double all_squares = std::accumulate(squares.begin(), squares.end(), 0.0);
  const auto scaling_of = [&](int64_t i) -> Scaling {
    if (!updates[i].is_clipped || clip.kind == clip.kNone) return {};
    if (clip.kind == clip.kByValue) return {1, clip.low, clip.high, false};
    return clip.kind == clip.kByNorm ? scaling_to(clip.high, squares[i], false)
                                     : scaling_to(clip.high, all_squares, clip.is_in_place);
  };

  in_parallel(stretches.size(), 8 * numbers, [&](Range items) {
    for (int64_t i = items.begin; i < items.end; ++i) {
      const auto [parameter, own] = stretches[i];
      PADDLE_EXT_FOR_ACTIVE_ISA(update)(updates[parameter], scaling_of(parameter), own);
    }
  });
  for (const ParameterUpdate* p = updates; p != updates + count; ++p) {
    if (p->rule == p->kAdam) *p->beta1_power *= p->beta1, *p->beta2_power *= p->beta2;
  }
}

}  // namespace paddle_ext::cpu
