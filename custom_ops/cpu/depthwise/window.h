// 3x3 convolution of NCHW planes in place, with neighbouring columns in the lanes.

// Finds the rows of each block, and stands in for those that cannot be used where they lie.
template <class T>
class RowFinder {
 public:
  RowFinder(const WindowPlan& plan, const T* source)
      : plan_(plan), memory_(5 * std::max(plan.x.sources, plan.x.targets)), first_(source) {
    const int64_t width = plan.x.sources, pitch = std::max(width, plan.x.targets);
    last_ = source + plan.planes() / plan.multiplier * plan.source_pixels() - width;
    // A vector at a row's edge reaches into the next row, which the tensor's two ends lack.
    first_copy_ = memory_.data() + pitch;
    zeros_ = first_copy_ + pitch;
    last_copy_ = zeros_ + pitch;
    discarded_ = last_copy_ + pitch;
    std::copy_n(first_, width, first_copy_);
    clear(zeros_, pitch);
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
      const int64_t top = plan_.first_row() + (block - phase) * Y::kRows + phase;
      const int64_t source_top = (top * Y::kDown - y.pad) / Y::kUp;
      if (++phase == y.spacing) phase = 0;

      RowBlock<Y, Target> rows;
      for (int i = 0; i < kBlockSources<Y>; ++i) {
        const uint64_t row = source_top + i * y.spacing;
        rows.sources[i] = row < uint64_t(y.sources) ? source + row * x.sources : zeros_;
      }
      for (int i = 0; i < Y::kRows; ++i) {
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
      rows.source_ahead = ahead(source, Y::kRows * Y::kDown / Y::kUp * x.sources);
      rows.target_ahead = ahead(target, Y::kRows * x.targets);
      body(rows);
    }
  }

 private:
  const WindowPlan& plan_;
  Scratch<T> memory_;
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

// Returns kernel(Y, X) for the plan's two scales.
template <bool kScalesUp, class Kernel>
auto for_scales(const WindowPlan& plan, const Kernel& kernel) {
  using Same = Scale<1, 1>;
  using Twice = std::conditional_t<kScalesUp, Scale<1, 2>, Scale<2, 1>>;
  using Tall = Scale<1, 1, WindowPlan::rows_fitting(kVectorRegisters)>;
  if (plan.block_rows(kVectorRegisters) > Same::kRows) return kernel(Tall{}, Same{});
  const bool y = plan.y.down * plan.y.up == 2, x = plan.x.down * plan.x.up == 2;
  return y ? (x ? kernel(Twice{}, Twice{}) : kernel(Twice{}, Same{}))
           : (x ? kernel(Same{}, Twice{}) : kernel(Same{}, Same{}));
}

template <bool kScalesUp, class T>
auto correlate_band_for(const WindowPlan& plan) {
  return for_scales<kScalesUp>(
      plan, [](auto y, auto x) { return &correlate_band<decltype(y), decltype(x), T>; });
}

template <bool kScalesUp, class T>
void correlate_windows(const WindowPlan& plan, const T* source, const T* weight, const T* bias,
                       T* target) {
  assert(plan.x.targets >= kLanes<T> * plan.x.up && plan.x.reads_nearby());
  const auto band = correlate_band_for<kScalesUp, T>(plan);
  const int64_t blocks = plan.blocks(kVectorRegisters);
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

// With `back`, also computes the input's gradient, while each plane of dy is in cache.
template <class T>
void differentiate_windows(const WindowPlan& plan, const WindowPlan* back, const Backward<T>& t) {
  const auto band = for_scales<false>(
      plan, [](auto y, auto x) { return &differentiate_band<decltype(y), decltype(x), T>; });
  const auto back_band = back ? correlate_band_for<true, T>(*back) : nullptr;
  const int64_t blocks = plan.blocks(kVectorRegisters),
                back_blocks = back ? back->blocks(kVectorRegisters) : 0;
  const int64_t band_blocks = plan.kBandRows / plan.block_rows(kVectorRegisters);
  parallel_for(plan.channels, plan.operations(), [&](int64_t begin, int64_t end) {
    const RowFinder<T> x_rows(plan, t.x);
    const RowFinder<T> dy_rows(back ? *back : plan, back ? t.dy : t.x);
    for (int64_t channel = begin; channel < end; ++channel) {
      Vec<T> totals[kFirstTap + kWindowTaps] = {};
      for (int64_t plane = channel; plane < plan.planes(); plane += plan.channels) {
        const int64_t input = plan.source_plane(plane) * plan.source_pixels();
        const T* dy = t.dy + plane * plan.target_pixels();
        for (int64_t block = 0; block < blocks; block += band_blocks) {
          band(plan, x_rows, {block, std::min(block + band_blocks, blocks)}, t.x + input, dy,
               totals);
        }
        if (back) {
          back_band(*back, dy_rows, {0, back_blocks}, dy, t.weight + channel * kWindowTaps, 0,
                    t.dx + input);
        }
      }
      store_lane_sums(totals, kWindowTaps, t.dweight + channel * kWindowTaps, t.dbias + channel);
    }
  });
}
