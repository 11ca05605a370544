// The two convolution microkernels. They see pointers and a Stencil, and allocate nothing.
#pragma once

// The vectors that sit side by side at each stencil position. When `width` is not a multiple of the
// lanes, the last vector overlaps its neighbour.
struct Sweep {
  Range tiles, lines;
  int64_t width;
  int64_t filter_step;       // between the filters of neighbouring vectors; 0 when they share one
  int64_t source_shift = 0;  // subtracted from the stencil's offsets, for a band in scratch
  int64_t target_shift = 0;
};

template <class T>
constexpr Registers kRegisters{kLanes<T>, sizeof(T)};

// A packed filter is its bias followed by its taps, one vector each.
constexpr int kBias = 0, kFirstTap = 1;

// Calls use(value, output, tap) for every product of a run, loading each input once.
template <int kOutputs, int kTaps, bool kClipped, class T, class Use>
PADDLE_EXT_INLINE void slide(const T* source, int64_t at, int64_t step, uint32_t live,
                             const Use& use) {
#pragma GCC unroll 16
  for (int input = 0; input < kOutputs + kTaps - 1; ++input, at += step) {
    if (kClipped && __builtin_expect(!(live >> input & 1), false)) continue;
    const Vec<T> value = load(source + at);
#pragma GCC unroll 16
    for (int tap = 0; tap < kTaps; ++tap) {
      if (input - tap >= 0 && input - tap < kOutputs) use(value, input - tap, tap);
    }
  }
}

// Calls body(taps, source offset, weight offset, live inputs) for each run at each tap of a line.
template <class T, class Body>
PADDLE_EXT_INLINE void for_each_run(const Run* runs, const Run* runs_end, const Tap* taps,
                                    const Tap* taps_end, const Body& body) {
  for (const Run* run = runs; run != runs_end; ++run) {
    with_constant<kRegisters<T>.run_taps()>(run->taps, [&](auto length) PADDLE_EXT_INLINE_LAMBDA {
      for (const Tap* tap = taps; tap != taps_end; ++tap) {
        body(length, run->source + tap->source, run->weight + tap->weight, run->live);
      }
    });
  }
}

template <int kOutputs, class T>
[[gnu::noinline]] void correlate_tile(const Stencil& stencil, const Tile& tile, const Sweep sweep,
                                      const T* source, const Vec<T>* filters, T* target,
                                      bool accumulate) {
  const Pitch step = stencil.step;
  const Run *runs = stencil.runs.data() + tile.runs.begin, *runs_end = runs + tile.runs.size();
  for (int64_t index = sweep.lines.begin; index < sweep.lines.end; ++index) {
    const Line line = stencil.lines[index];
    const Tap *taps = stencil.taps.data() + line.taps.begin, *taps_end = taps + line.taps.size();
    const Vec<T>* filter = filters;
    for (int64_t next = 0; next < sweep.width; next += kLanes<T>, filter += sweep.filter_step) {
      const int64_t lane = std::min(next, sweep.width - kLanes<T>);
      const int64_t from = line.source + lane - sweep.source_shift;
      T* to = target + (tile.target + line.target + lane - sweep.target_shift);

      Vec<T> sums[kOutputs];
      for (int i = 0; i < kOutputs; ++i) {
        sums[i] = accumulate ? load(to + i * step.target) : filter[kBias];
      }
      for_each_run<T>(
          runs, runs_end, taps, taps_end,
          [&](auto length, int64_t at, int64_t weight, uint32_t live) PADDLE_EXT_INLINE_LAMBDA {
            Vec<T> weights[length];
            for (int t = 0; t < length; ++t)
              weights[t] = filter[kFirstTap + weight + t * step.weight];
            slide<kOutputs, length, true>(source, from + at, step.source, live,
                                          [&](Vec<T> value, int i, int t) PADDLE_EXT_INLINE_LAMBDA {
                                            sums[i] = multiply_add(value, weights[t], sums[i]);
                                          });
          });
      for (int i = 0; i < kOutputs; ++i) store(to + i * step.target, sums[i]);
    }
  }
}

template <int kOutputs, class T>
[[gnu::noinline]] void differentiate_tile(const Stencil& stencil, const Tile& tile,
                                          const Sweep sweep, const T* source, const T* gradient,
                                          Vec<T>* filters) {
  const Pitch step = stencil.step;
  const Run *runs = stencil.runs.data() + tile.runs.begin, *runs_end = runs + tile.runs.size();
  for (int64_t index = sweep.lines.begin; index < sweep.lines.end; ++index) {
    const Line line = stencil.lines[index];
    const Tap *taps = stencil.taps.data() + line.taps.begin, *taps_end = taps + line.taps.size();
    Vec<T>* filter = filters;
    for (int64_t next = 0; next < sweep.width; next += kLanes<T>, filter += sweep.filter_step) {
      const int64_t lane = std::min(next, sweep.width - kLanes<T>);
      const int64_t from = line.source + lane - sweep.source_shift;
      const T* to = gradient + (tile.target + line.target + lane - sweep.target_shift);

      Vec<T> outputs[kOutputs], total{};
      for (int i = 0; i < kOutputs; ++i) total += outputs[i] = load(to + i * step.target);
      filter[kBias] += total;
      for_each_run<T>(
          runs, runs_end, taps, taps_end,
          [&](auto length, int64_t at, int64_t weight, uint32_t live) PADDLE_EXT_INLINE_LAMBDA {
            Vec<T> sums[length] = {};
            slide<kOutputs, length, true>(source, from + at, step.source, live,
                                          [&](Vec<T> value, int i, int t) PADDLE_EXT_INLINE_LAMBDA {
                                            sums[t] = multiply_add(value, outputs[i], sums[t]);
                                          });
            for (int t = 0; t < length; ++t)
              filter[kFirstTap + weight + t * step.weight] += sums[t];
          });
    }
  }
}

// target = source * filters, on top of the bias or, to accumulate, of the target itself.
template <class T>
void correlate(const Stencil& stencil, const Sweep& sweep, const T* source, const Vec<T>* filters,
               T* target, bool accumulate) {
  for (int64_t index = sweep.tiles.begin; index < sweep.tiles.end; ++index) {
    const Tile& tile = stencil.tiles[index];
    with_constant<kRegisters<T>.tile_outputs()>(tile.outputs, [&](auto outputs) {
      correlate_tile<outputs>(stencil, tile, sweep, source, filters, target, accumulate);
    });
  }
}

// Adds the gradient of each tap and of the bias to `filters`.
template <class T>
void differentiate(const Stencil& stencil, const Sweep& sweep, const T* source, const T* gradient,
                   Vec<T>* filters) {
  for (int64_t index = sweep.tiles.begin; index < sweep.tiles.end; ++index) {
    const Tile& tile = stencil.tiles[index];
    with_constant<kRegisters<T>.tile_outputs()>(tile.outputs, [&](auto outputs) {
      differentiate_tile<outputs>(stencil, tile, sweep, source, gradient, filters);
    });
  }
}

// Moves partial sums into their totals. Short sums keep the rounding error low in large batches.
template <class V>
void flush(V* partial, V* totals, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    totals[i] += partial[i];
    partial[i] = V{};
  }
}
