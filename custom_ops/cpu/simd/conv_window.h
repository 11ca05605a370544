// 3x3 convolution of NCHW planes in place, with neighbouring columns in the lanes.
#pragma once

// Finds the rows of each block, and stands in for those that cannot be used where they lie.
template <class T>
class RowFinder {
 public:
  RowFinder(const WindowPlan& plan, const T* source) : plan_(plan), first_(source) {
    const int64_t width = plan.x.sources, slot = std::max(width, plan.x.targets);
    last_ = source + plan.planes() / plan.multiplier * plan.source_pixels() - width;
    // A vector at a row's edge reaches into the next row, which the tensor's two ends lack.
    first_copy_ = scratch<T>(Slot::kSource, 5 * slot) + slot;
    zeros_ = first_copy_ + slot;
    last_copy_ = zeros_ + slot;
    discarded_ = last_copy_ + slot;
    std::copy_n(first_, width, first_copy_);
    clear(zeros_, slot);
    std::copy_n(last_, width, last_copy_);
  }

  // Calls body(rows) for the given blocks of one plane.
  template <class Y, class Target, class Body>
  PADDLE_EXT_INLINE void for_each_block(const T* source, Target* target, Range blocks,
                                        const Body& body) const {
    const WindowAxis y = plan_.y, x = plan_.x;
    const bool ends_tensor = source == first_ || source + y.sources * x.sources > last_;
    Target* const beyond = std::is_const_v<Target> ? zeros_ : discarded_;
    int64_t phase = blocks.begin == 0 ? 0 : blocks.begin % y.spacing;
    for (int64_t block = blocks.begin; block < blocks.end; ++block) {
      const int64_t top = plan_.first_row() + (block - phase) * kBlockRows + phase;
      const int64_t source_top = (top * Y::kDown - y.pad) / Y::kUp;
      if (++phase == y.spacing) phase = 0;

      RowBlock<Y, Target> rows;
      for (int i = 0; i < kBlockSources<Y>; ++i) {
        const uint64_t row = source_top + i * y.spacing;
        rows.sources[i] = row < uint64_t(y.sources) ? source + row * x.sources : zeros_;
      }
      for (int i = 0; i < kBlockRows; ++i) {
        const uint64_t row = top + i * y.spacing;
        rows.targets[i] = row < uint64_t(y.targets) ? target + row * x.targets : beyond;
      }
      if (__builtin_expect(ends_tensor, false)) {
        for (const T*& row : rows.sources) {
          row = row == first_ ? first_copy_ : row == last_ ? last_copy_ : row;
        }
      }
      const auto ahead = [&](const T* plane, int64_t pixels_a_block) {
        return reinterpret_cast<uintptr_t>(plane) + (block + 1) * pixels_a_block * sizeof(T);
      };
      rows.source_ahead = ahead(source, kBlockRows * Y::kDown / Y::kUp * x.sources);
      rows.target_ahead = ahead(target, kBlockRows * x.targets);
      body(rows);
    }
  }

 private:
  const WindowPlan& plan_;
  const T *first_, *last_;
  T *first_copy_, *zeros_, *last_copy_, *discarded_;
};

template <class Y, class X, class T>
[[gnu::noinline]] void correlate_band(const WindowPlan& plan, const RowFinder<T>& finder,
                                      Range blocks, const T* source, const T* taps, T bias,
                                      T* target) {
  Vec<T> filter[kFirstTap + kWindowTaps] = {splat(bias)};
  for (int tap = 0; tap < kWindowTaps; ++tap) {
    filter[kFirstTap + tap] = splat(taps[plan.reversed ? kWindowTaps - 1 - tap : tap]);
  }
  const WindowAxis x = plan.x;
  finder.template for_each_block<Y>(
      source, target, blocks,
      [&](const auto& rows) PADDLE_EXT_INLINE_LAMBDA { correlate_block<Y, X>(x, rows, filter); });
}

template <class Y, class X, class T>
[[gnu::noinline]] void differentiate_band(const WindowPlan& plan, const RowFinder<T>& finder,
                                          Range blocks, const T* source, const T* gradient,
                                          Vec<T>* totals) {
  Vec<T> sums[kFirstTap + kWindowTaps] = {};
  const WindowAxis x = plan.x;
  finder.template for_each_block<Y>(source, gradient, blocks,
                                    [&](const auto& rows) PADDLE_EXT_INLINE_LAMBDA {
                                      differentiate_block<Y, X, T>(x, rows, sums);
                                    });
  for (int i = 0; i < kFirstTap + kWindowTaps; ++i) totals[i] += sums[i];
}

template <int kFactor, bool kScalesUp>
using ScaleBy = std::conditional_t<kScalesUp, Scale<1, kFactor>, Scale<kFactor, 1>>;

// Calls body(Y, X) with the plan's two scales.
template <bool kScalesUp, class Body>
void with_scales(const WindowPlan& plan, const Body& body) {
  with_constant<2>(plan.y.down * plan.y.up, [&](auto y) {
    with_constant<2>(plan.x.down * plan.x.up, [&](auto x) {
      body(ScaleBy<decltype(y)::value, kScalesUp>{}, ScaleBy<decltype(x)::value, kScalesUp>{});
    });
  });
}

template <bool kScalesUp, class T>
void correlate_windows(const WindowPlan& plan, const T* source, const T* weight, const T* bias,
                       T* target) {
  decltype(&correlate_band<Scale<1, 1>, Scale<1, 1>, T>) band;
  with_scales<kScalesUp>(
      plan, [&](auto y, auto x) { band = correlate_band<decltype(y), decltype(x), T>; });
  const int64_t blocks = plan.blocks();
  parallel_for(plan.planes() * blocks, plan.operations(), [&](int64_t begin, int64_t end) {
    const RowFinder<T> finder(plan, source);
    int64_t channel = begin / blocks % plan.channels;
    for_each_group({begin, end}, blocks, [&](int64_t plane, Range part) {
      band(plan, finder, part, source + plan.source_plane(plane) * plan.source_pixels(),
           weight + channel * kWindowTaps, bias ? bias[channel] : 0,
           target + plane * plan.target_pixels());
      if (++channel == plan.channels) channel = 0;
    });
  });
}

template <class T>
void differentiate_windows(const WindowPlan& plan, const T* source, const T* gradient, T* weight,
                           T* bias) {
  decltype(&differentiate_band<Scale<1, 1>, Scale<1, 1>, T>) band;
  with_scales<false>(
      plan, [&](auto y, auto x) { band = differentiate_band<decltype(y), decltype(x), T>; });
  const int64_t blocks = plan.blocks();
  parallel_for(plan.channels, plan.operations(), [&](int64_t begin, int64_t end) {
    const RowFinder<T> finder(plan, source);
    for (int64_t channel = begin; channel < end; ++channel) {
      Vec<T> totals[kFirstTap + kWindowTaps] = {};
      for (int64_t plane = channel; plane < plan.planes(); plane += plan.channels) {
        for (int64_t block = 0; block < blocks; block += plan.kBandBlocks) {
          band(plan, finder, {block, std::min(block + plan.kBandBlocks, blocks)},
               source + plan.source_plane(plane) * plan.source_pixels(),
               gradient + plane * plan.target_pixels(), totals);
        }
      }
      store_lane_sums(totals, kWindowTaps, weight + channel * kWindowTaps, bias + channel);
    }
  });
}
