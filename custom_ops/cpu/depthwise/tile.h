// The two convolution microkernels. They see pointers and a Stencil, and allocate nothing.

// Fetches the memory that the next sweep will need, a little at a time, while this one computes.
struct Fetching {
  uintptr_t address = 0;
  int lines = 0;

  PADDLE_EXT_INLINE void advance() {
    uintptr_t at = address;
    for (int line = 0; line < lines; ++line, at += 64) prefetch<Cache::kL2>(at);
    address = at;
  }
};

// The vectors that sit side by side at each stencil position. When `width` is not a multiple of the
// lanes, the last vector overlaps its neighbour.
struct Sweep {
  Range tiles, lines;
  int64_t width;
  int64_t filter_step;       // between the filters of neighbouring vectors; 0 when they share one
  int64_t source_shift = 0;  // subtracted from the stencil's offsets, for a band in scratch
  int64_t target_shift = 0;
  Fetching source_ahead{}, target_ahead{};

  // The next sweep will cover these stretches of the two tensors.
  template <class T>
  Sweep followed_by(const Correlation& job, const T* source, int64_t source_count, const T* target,
                    int64_t target_count) const {
    if (!job.outgrows_cache(sizeof(T))) return *this;
    const uint32_t steps = tiles.size() * lines.size() * ((width + kLanes<T> - 1) / kLanes<T>)*64;
    const auto over = [&](const T* start, int64_t count) {
      return Fetching{reinterpret_cast<uintptr_t>(start),
                      int((uint32_t(count * sizeof(T)) + steps - 1) / steps)};
    };
    Sweep sweep = *this;
    sweep.source_ahead = over(source, source_count);
    sweep.target_ahead = over(target, target_count);
    return sweep;
  }
};

template <class T>
constexpr Registers kRegisters{kLanes<T>, sizeof(T), kVectorRegisters};

// A packed filter is its bias followed by its taps, one vector each.
constexpr int kBias = 0, kFirstTap = 1;

// Calls use(value, output, tap) for every product of a run, loading each input once.
template <int kOutputs, int kTaps, class T, class Use>
PADDLE_EXT_INLINE void slide(Cursor<const T> inputs, uint32_t live, const Use& use) {
  asm volatile("" : "+r"(live));  // or each bit is extracted ahead of the loop, and spilled
#pragma GCC unroll 32
  for (int input = 0; input < kOutputs + kTaps - 1; ++input) {
    const T* from = inputs.next();
    if (__builtin_expect(!(live & 1u << input), false)) continue;
    const Vec<T> value = load(from);
#pragma GCC unroll 16
    for (int tap = 0; tap < kTaps; ++tap) {
      if (input - tap >= 0 && input - tap < kOutputs) use(value, input - tap, tap);
    }
  }
}

// One vector of a tile: its offsets in each buffer, and the products that it sums.
struct Place {
  int64_t source, target, filter;
  const Run *runs, *runs_end;
  const Tap *taps, *taps_end;
};

// Calls body(taps, source offset, weight offset, live inputs) for each run at each tap of a place.
template <class T, class Body>
PADDLE_EXT_INLINE void for_each_run(const Place& at, const Body& body) {
  for (const Run* run = at.runs; run != at.runs_end; ++run) {
    with_constant<kRegisters<T>.run_taps()>(run->taps, [&](auto length) PADDLE_EXT_INLINE_LAMBDA {
      for (const Tap* tap = at.taps; tap != at.taps_end; ++tap) {
        body(length, at.source + run->source + tap->source,
             at.filter + kFirstTap + run->weight + tap->weight, run->live);
      }
    });
  }
}

template <class T, class Body>
PADDLE_EXT_INLINE void for_each_place(const Stencil& stencil, const Tile& tile, Sweep& sweep,
                                      const Body& body) {
  const int64_t source = -sweep.source_shift, target = tile.target - sweep.target_shift;
  const Run *runs = stencil.runs.data() + tile.runs.begin, *runs_end = runs + tile.runs.size();
  const Line* const lines_end = stencil.lines.data() + sweep.lines.end;
  const int64_t width = sweep.width, filter_step = sweep.filter_step;
  for (const Line* line = stencil.lines.data() + sweep.lines.begin; line != lines_end; ++line) {
    const Tap *taps = stencil.taps.data() + line->taps.begin, *taps_end = taps + line->taps.size();
    int64_t next = 0, filter = 0;
    do {
      const int64_t lane = std::min(next, width - kLanes<T>);
      if (sweep.source_ahead.lines) {
        sweep.source_ahead.advance();
        sweep.target_ahead.advance();
      }
      body(Place{source + line->source + lane, target + line->target + lane, filter, runs, runs_end,
                 taps, taps_end});
      filter += filter_step;
    } while ((next += kLanes<T>) < width);
  }
}

template <int kOutputs, class T>
[[gnu::noinline]] void correlate_tile(const Stencil& stencil, const Tile& tile, Sweep& sweep,
                                      const T* source, const Vec<T>* filters, T* target,
                                      bool accumulate) {
  const Pitch step = stencil.step;
  for_each_place<T>(stencil, tile, sweep, [&](const Place& at) PADDLE_EXT_INLINE_LAMBDA {
    Cursor<T> outputs(target, at.target, step.target), earlier = outputs;
    Vec<T> sums[kOutputs];
    for (Vec<T>& sum : sums) {
      sum = __builtin_expect(accumulate, false) ? load(earlier.next()) : filters[at.filter + kBias];
    }
    for_each_run<T>(
        at, [&](auto length, int64_t from, int64_t weight, uint32_t live) PADDLE_EXT_INLINE_LAMBDA {
          Cursor<const Vec<T>> packed(filters, weight, step.weight);
          Vec<T> weights[length];
          for (Vec<T>& each : weights) each = *packed.next();
          slide<kOutputs, length, T>({source, from, step.source}, live,
                                     [&](Vec<T> value, int i, int t) PADDLE_EXT_INLINE_LAMBDA {
                                       sums[i] = multiply_add(value, weights[t], sums[i]);
                                     });
        });
    for (const Vec<T>& sum : sums) store(outputs.next(), sum);
  });
}

template <int kOutputs, class T>
[[gnu::noinline]] void differentiate_tile(const Stencil& stencil, const Tile& tile, Sweep& sweep,
                                          const T* source, const T* gradient, Vec<T>* filters) {
  const Pitch step = stencil.step;
  for_each_place<T>(stencil, tile, sweep, [&](const Place& at) PADDLE_EXT_INLINE_LAMBDA {
    Cursor<const T> upstream(gradient, at.target, step.target);
    Vec<T> outputs[kOutputs], total{};
    for (Vec<T>& output : outputs) total += output = load(upstream.next());
    filters[at.filter + kBias] += total;
    for_each_run<T>(
        at, [&](auto length, int64_t from, int64_t weight, uint32_t live) PADDLE_EXT_INLINE_LAMBDA {
          Vec<T> sums[length] = {};
          slide<kOutputs, length, T>({source, from, step.source}, live,
                                     [&](Vec<T> value, int i, int t) PADDLE_EXT_INLINE_LAMBDA {
                                       sums[t] = multiply_add(value, outputs[i], sums[t]);
                                     });
          Cursor<Vec<T>> packed(filters, weight, step.weight);
          for (const Vec<T>& sum : sums) *packed.next() += sum;
        });
  });
}

template <class T, class Body>
PADDLE_EXT_INLINE void with_tile_size(const Tile& tile, const Body& body) {
  constexpr int kLong = kRegisters<T>.long_tile();
  if (tile.outputs == kLong) return body(std::integral_constant<int, kLong>{});
  with_constant<kRegisters<T>.tile_outputs()>(tile.outputs, body);
}

// target = source * filters, on top of the bias or, to accumulate, of the target itself.
template <class T>
void correlate(const Stencil& stencil, Sweep sweep, const T* source, const Vec<T>* filters,
               T* target, bool accumulate) {
  for (int64_t index = sweep.tiles.begin; index < sweep.tiles.end; ++index) {
    const Tile& tile = stencil.tiles[index];
    with_tile_size<T>(tile, [&](auto outputs) {
      correlate_tile<outputs>(stencil, tile, sweep, source, filters, target, accumulate);
    });
  }
}

// Adds the gradient of each tap and of the bias to `filters`.
template <class T>
void differentiate(const Stencil& stencil, Sweep sweep, const T* source, const T* gradient,
                   Vec<T>* filters) {
  for (int64_t index = sweep.tiles.begin; index < sweep.tiles.end; ++index) {
    const Tile& tile = stencil.tiles[index];
    with_tile_size<T>(tile, [&](auto outputs) {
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

// Finishes the gradient of one filter whose columns were in the lanes.
template <class T>
void store_lane_sums(const Vec<T>* totals, int64_t taps, T* weight, T* bias) {
  *bias = sum_of_lanes<T>(totals[kBias]);
  for (int64_t tap = 0; tap < taps; ++tap) weight[tap] = sum_of_lanes<T>(totals[kFirstTap + tap]);
}
