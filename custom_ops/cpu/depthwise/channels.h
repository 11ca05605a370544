// Convolution with neighbouring channels in the lanes: NHWC in place, and small NCHW planes
// transposed into scratch.

// The kLanes target channels that one vector holds. Lanes past the last channel repeat it.
template <class T>
struct ChannelBlock {
  const Correlation& job;
  int64_t first;

  static int64_t count(const Correlation& job) { return ceil_div(job.target.channels, kLanes<T>); }

  int64_t channel(int lane) const { return std::min(first + lane, job.target.channels - 1); }

  template <class Offset>
  PADDLE_EXT_INLINE RowOffsets<T> rows(const Offset& offset) const {
    RowOffsets<T> result;
    for (int lane = 0; lane < kLanes<T>; ++lane) result.of[lane] = offset(channel(lane));
    return result;
  }

  RowOffsets<T> source_planes(int64_t term) const {
    return rows([&](int64_t c) { return job.source_channel(c, term) * job.source.channel_step; });
  }
  RowOffsets<T> target_planes() const {
    return rows([&](int64_t c) { return c * job.target.channel_step; });
  }
  RowOffsets<T> filters(int64_t term) const {
    return rows([&](int64_t c) { return job.filter(c, term) * job.taps; });
  }

  void pack_filter(const T* weight, const T* bias, int64_t term, Vec<T>* filter) const {
    for (int lane = 0; lane < kLanes<T>; ++lane)
      filter[kBias][lane] = bias ? bias[channel(lane)] : 0;
    rows_to_lanes(weight, filters(term), job.taps, filter + kFirstTap);
  }

  void unpack_filter(const Vec<T>* filter, T* weight, T* bias) const {
    for (int lane = 0; lane < kLanes<T>; ++lane) bias[channel(lane)] = filter[kBias][lane];
    lanes_to_rows(filter + kFirstTap, job.taps, weight, filters(0));
  }
};

template <class T>
Sweep whole_planes(const Correlation& job, const Stencil& stencil, const T* source,
                   const T* target) {
  const Sweep sweep{
      {0, int64_t(stencil.tiles.size())}, {0, int64_t(stencil.lines.size())}, kLanes<T>, 0};
  const int64_t sources = kLanes<T> * job.source.pixels(),
                targets = kLanes<T> * job.target.pixels();
  return sweep.followed_by(job, source + sources, sources, target + targets, targets);
}

template <class T>
T* elements(Vec<T>* vectors) {
  return reinterpret_cast<T*>(vectors);
}

template <class T>
void correlate_transposed(const Correlation& job, const T* source, const T* weight, const T* bias,
                          T* target) {
  assert(job.source.pixel_step == 1 && job.target.pixel_step == 1);
  const Stencil stencil = plan_channels(job, kLanes<T>, kLanes<T>, kRegisters<T>);
  const int64_t blocks = ChannelBlock<T>::count(job);
  parallel_for(job.batch * blocks, job.operations(), [&](int64_t begin, int64_t end) {
    const Scratch<Vec<T>> sources_memory(job.source.pixels()), targets_memory(job.target.pixels());
    Vec<T>*const in = sources_memory.data(), *const out = targets_memory.data();
    const Scratch<Vec<T>> memory(kFirstTap + job.taps);
    Vec<T>* const filter = memory.data();
    for (int64_t item = begin; item < end; ++item) {
      const int64_t image = item / blocks;
      const ChannelBlock<T> block{job, item % blocks * kLanes<T>};
      for (int64_t term = 0; term < job.fan_in; ++term) {
        block.pack_filter(weight, bias, term, filter);
        rows_to_lanes(source + job.source.plane(image, 0), block.source_planes(term),
                      job.source.pixels(), in);
        correlate(
            stencil,
            whole_planes<T>(job, stencil,
                            source + job.source.plane(image, job.source_channel(block.first, 0)),
                            target + job.target.plane(image, block.first)),
            elements<T>(in), filter, elements<T>(out), term > 0);
      }
      lanes_to_rows(out, job.target.pixels(), target + job.target.plane(image, 0),
                    block.target_planes());
    }
  });
}

// With `back`, also computes the input's gradient, from the same transposed planes of dy.
template <class T>
void differentiate_transposed(const Correlation& job, const Correlation* back,
                              const Backward<T>& t) {
  const Stencil stencil = plan_channels(job, kLanes<T>, kLanes<T>, kRegisters<T>);
  const Stencil back_stencil =
      back ? plan_channels(*back, kLanes<T>, kLanes<T>, kRegisters<T>) : Stencil{};
  const int64_t size = kFirstTap + job.taps;
  parallel_for(ChannelBlock<T>::count(job), job.operations(), [&](int64_t begin, int64_t end) {
    const Scratch<Vec<T>> sources_memory(job.source.pixels()), targets_memory(job.target.pixels());
    Vec<T>*const in = sources_memory.data(), *const out = targets_memory.data();
    const Scratch<Vec<T>> memory(3 * size);
    Vec<T>*const filter = memory.data(), *const partial = filter + size,
                 *const totals = partial + size;
    for (int64_t index = begin; index < end; ++index) {
      const ChannelBlock<T> block{job, index * kLanes<T>};
      const RowOffsets<T> sources = block.source_planes(0), targets = block.target_planes();
      clear(partial, 2 * size);
      if (back) block.pack_filter(t.weight, nullptr, 0, filter);
      for (int64_t image = 0; image < job.batch; ++image) {
        const T* x = t.x + job.source.plane(image, 0);
        const T* dy = t.dy + job.target.plane(image, 0);
        rows_to_lanes(x, sources, job.source.pixels(), in);
        rows_to_lanes(dy, targets, job.target.pixels(), out);
        differentiate(stencil, whole_planes<T>(job, stencil, x + sources.of[0], dy + targets.of[0]),
                      elements<T>(in), elements<T>(out), partial);
        flush(partial, totals, size);
        if (!back) continue;
        T* dx = t.dx + job.source.plane(image, 0);
        correlate(back_stencil,
                  whole_planes<T>(*back, back_stencil, dy + targets.of[0], dx + sources.of[0]),
                  elements<T>(out), filter, elements<T>(in), false);
        lanes_to_rows(in, job.source.pixels(), dx, sources);
      }
      block.unpack_filter(totals, t.dweight, t.dbias);
    }
  });
}

// Block `index` of an NHWC pixel, as a Sweep steps through them.
template <class T>
ChannelBlock<T> nhwc_block(const Correlation& job, int64_t index) {
  return {job, std::min(index * kLanes<T>, job.target.channels - kLanes<T>)};
}

// The sweep over `channels` of one target row of an NHWC image.
template <class T>
Sweep one_row(const Correlation& job, const Stencil& stencil, int64_t row, int64_t channels,
              const T* source, const T* target) {
  const Sweep sweep{
      {0, int64_t(stencil.tiles.size())}, {row, row + 1}, channels, kFirstTap + job.taps};
  const Line& line = stencil.lines[row];
  if (line.taps.size() == 0 || channels < job.target.channels) return sweep;
  // The next row reads as many new source rows as the stride, below the last one read here.
  const int64_t last_read = line.source + stencil.taps[line.taps.end - 1].source;
  const int64_t fresh = job.vertical.front().stride * job.source.row_step;
  return sweep.followed_by(job, source + last_read + job.source.row_step, fresh,
                           target + line.target + job.target.row_step, job.target.row_step);
}

template <class T>
void correlate_nhwc(const Correlation& job, const T* source, const T* weight, const T* bias,
                    T* target) {
  assert(job.source.channels == job.target.channels && job.target.channels >= kLanes<T>);
  const int64_t channels = job.target.channels, height = job.target.height;
  const int64_t blocks = ChannelBlock<T>::count(job), size = kFirstTap + job.taps;
  const Stencil stencil = plan_channels(job, channels, channels, kRegisters<T>);
  parallel_for(job.batch * height, job.operations(), [&](int64_t begin, int64_t end) {
    const Scratch<Vec<T>> memory(blocks * size);
    Vec<T>* const filters = memory.data();
    for (int64_t index = 0; index < blocks; ++index) {
      nhwc_block<T>(job, index).pack_filter(weight, bias, 0, filters + index * size);
    }
    for (int64_t item = begin; item < end; ++item) {
      const int64_t image = item / height, row = item % height;
      const T* in = source + job.source.plane(image, 0);
      T* out = target + job.target.plane(image, 0);
      correlate(stencil, one_row<T>(job, stencil, row, channels, in, out), in, filters, out, false);
    }
  });
}

template <class T>
void differentiate_nhwc(const Correlation& job, const T* source, const T* gradient, T* weight,
                        T* bias) {
  const int64_t channels = job.target.channels, size = kFirstTap + job.taps;
  const Stencil stencil = plan_channels(job, channels, channels, kRegisters<T>);
  // Threads share out whole blocks; the last one also takes the block that overlaps its own.
  const int64_t whole_blocks = channels / kLanes<T>;
  parallel_for(whole_blocks, job.operations(), [&](int64_t begin, int64_t end) {
    const int64_t first = begin * kLanes<T>;
    const int64_t width = (end == whole_blocks ? channels : end * kLanes<T>)-first;
    const int64_t blocks = ceil_div(width, kLanes<T>);
    const Scratch<Vec<T>> memory(2 * blocks * size);
    Vec<T>*const partial = memory.data(), *const totals = partial + blocks * size;
    clear(partial, 2 * blocks * size);
    for (int64_t image = 0; image < job.batch; ++image) {
      const T* in = source + job.source.plane(image, first);
      const T* out = gradient + job.target.plane(image, first);
      for (int64_t row = 0; row < job.target.height; ++row) {
        differentiate(stencil, one_row(job, stencil, row, width, in, out), in, out, partial);
      }
      flush(partial, totals, blocks * size);
    }
    for (int64_t index = 0; index < blocks; ++index) {
      nhwc_block<T>(job, begin + index).unpack_filter(totals + index * size, weight, bias);
    }
  });
}

// One row of RingGradients. `sums` and `filters` hold a packed filter for each vector of channels.
void differentiate_ring(const Stencil& stencil, int64_t row, int64_t channels, int64_t taps,
                        const float* x, const float* dy, float* sums) {
  const Sweep sweep{{0, int64_t(stencil.tiles.size())}, {row, row + 1}, channels, kFirstTap + taps};
  differentiate(stencil, sweep, x, dy, reinterpret_cast<Lanes*>(sums));
}

void correlate_ring(const Stencil& stencil, int64_t row, int64_t channels, int64_t taps,
                    const float* dy, const float* filters, float* dx) {
  const Sweep sweep{{0, int64_t(stencil.tiles.size())}, {row, row + 1}, channels, kFirstTap + taps};
  correlate(stencil, sweep, dy, reinterpret_cast<const Lanes*>(filters), dx, false);
}
