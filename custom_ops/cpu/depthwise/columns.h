// Convolution with neighbouring columns in the lanes: wide planes, few channels, and any layout.

// to[i] = from[i * step]. Never reads past the last element it needs.
template <class T>
PADDLE_EXT_INLINE void gather(const T* from, int64_t step, int64_t count, T* to) {
  constexpr int kStep = kLanes<T>;
  const int64_t last = count - kStep;
  if (step == 1 && last >= 0) {
    for (int64_t i = 0; i < last; i += kStep) store(to + i, load(from + i));
    store(to + last, load(from + last));
  } else if (step == 2 && last > 0) {
    for (int64_t i = 0; i < last; i += kStep) {
      store(to + i, load_alternate<0>(from + 2 * i));
    }
    store(to + last, load_alternate<1>(from + 2 * last - 1));
  } else {
    for (int64_t i = 0; i < count; ++i) to[i] = from[i * step];
  }
}

template <class T>
void pack_rows(const T* plane, const Layout& layout, Range rows, const std::vector<Strip>& strips,
               T* packed, int64_t pitch) {
  const int64_t row_step = layout.row_step;
  for (const Strip strip : strips) {
    if (strip.count == 0) continue;
    const int64_t first = strip.first * layout.pixel_step, step = strip.stride * layout.pixel_step;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      gather(plane + row * row_step + first, step, strip.count,
             packed + (row - rows.begin) * pitch + strip.offset);
    }
  }
}

template <class T>
void unpack_rows(const T* packed, int64_t pitch, const std::vector<Strip>& strips, Range rows,
                 T* plane, const Layout& layout) {
  constexpr int kStep = kLanes<T>;
  const bool interleaves = strips.size() == 2 && layout.pixel_step == 1 && strips[1].count >= kStep;
  for (int64_t row = rows.begin; row < rows.end; ++row, packed += pitch) {
    T* to = plane + row * layout.row_step;
    const int64_t done = interleaves ? strips[1].count : 0;
    for (int64_t next = 0; next < done; next += kStep) {
      const int64_t at = std::min(next, done - kStep);
      store_interleaved(to + 2 * at, load(packed + at), load(packed + strips[1].offset + at));
    }
    for (const Strip& strip : strips) {
      for (int64_t i = done; i < strip.count; ++i) {
        to[(strip.first + i * strip.stride) * layout.pixel_step] = packed[strip.offset + i];
      }
    }
  }
}

// One thread's scratch rows. Padding is zeroed here and never written again.
template <class T>
struct PackedBand {
  const Correlation& job;
  const ColumnPlan& plan;
  Scratch<T> source, target;

  PackedBand(const Correlation& job, const ColumnPlan& plan)
      : job(job), plan(plan), source(plan.source_size()), target(plan.target_size()) {
    clear(source.data(), plan.source_size());
    clear(target.data(), plan.target_size());
  }

  // Copies the band's source rows, and returns the sweep over them.
  Sweep pack(const T* source_plane, const T* target_plane, const ColumnPlan::Band& band) const {
    const Range in = band.source_rows, out = band.target_rows;
    pack_rows(source_plane, job.source, in, plan.source_strips, source.data(), plan.source_pitch);
    const Sweep sweep{band.tiles,
                      {0, int64_t(plan.stencil.lines.size())},
                      plan.line_width,
                      0,
                      in.begin * plan.source_pitch,
                      plan.stages_target ? out.begin * plan.target_pitch : 0};
    if (job.source.pixel_step > 1) return sweep;
    return sweep.followed_by(
        job, source_plane + in.end * job.source.width, in.size() * job.source.width,
        target_plane + out.end * job.target.width, out.size() * job.target.width);
  }
};

template <class T>
void correlate_columns(const Correlation& job, const T* source, const T* weight, const T* bias,
                       T* target) {
  const ColumnPlan plan(job, kRegisters<T>, false);
  const int64_t bands = plan.bands.size(), channels = job.target.channels;
  parallel_for(job.batch * channels * bands, job.operations(), [&](int64_t begin, int64_t end) {
    const PackedBand<T> packed(job, plan);
    const Scratch<Vec<T>> memory(kFirstTap + job.taps);
    Vec<T>* const filter = memory.data();
    int64_t packed_filter = -1;
    for_each_group({begin, end}, bands, [&](int64_t index, Range parts) {
      const int64_t image = index / channels, channel = index % channels;
      T* plane = target + job.target.plane(image, channel);
      for (int64_t part = parts.begin; part < parts.end; ++part) {
        const ColumnPlan::Band& band = plan.bands[part];
        for (int64_t term = 0; term < job.fan_in; ++term) {
          const Sweep sweep = packed.pack(
              source + job.source.plane(image, job.source_channel(channel, term)), plane, band);
          if (packed_filter != job.filter(channel, term)) {
            packed_filter = job.filter(channel, term);
            filter[kBias] = splat(bias ? bias[channel] : 0);
            for (int64_t tap = 0; tap < job.taps; ++tap) {
              filter[kFirstTap + tap] = splat(weight[packed_filter * job.taps + tap]);
            }
          }
          correlate(plan.stencil, sweep, packed.source.data(), filter,
                    plan.stages_target ? packed.target.data() : plane, term > 0);
        }
        if (plan.stages_target) {
          unpack_rows(packed.target.data(), plan.target_pitch, plan.target_strips, band.target_rows,
                      plane, job.target);
        }
      }
    });
  });
}

template <class T>
void differentiate_columns(const Correlation& job, const T* source, const T* gradient, T* weight,
                           T* bias) {
  // Staging pads the gradient's rows with zeros, so that no column is counted twice.
  const ColumnPlan plan(job, kRegisters<T>, true);
  const int64_t size = kFirstTap + job.taps;
  parallel_for(job.target.channels, job.operations(), [&](int64_t begin, int64_t end) {
    const PackedBand<T> packed(job, plan);
    const Scratch<Vec<T>> memory(2 * size);
    Vec<T>*const partial = memory.data(), *const totals = partial + size;
    for (int64_t channel = begin; channel < end; ++channel) {
      clear(partial, 2 * size);
      for (int64_t image = 0; image < job.batch; ++image) {
        for (const ColumnPlan::Band& band : plan.bands) {
          const T* plane = gradient + job.target.plane(image, channel);
          const Sweep sweep = packed.pack(
              source + job.source.plane(image, job.source_channel(channel, 0)), plane, band);
          pack_rows(plane, job.target, band.target_rows, plan.target_strips, packed.target.data(),
                    plan.target_pitch);
          differentiate(plan.stencil, sweep, packed.source.data(), packed.target.data(), partial);
          flush(partial, totals, size);
        }
      }
      store_lane_sums(totals, job.taps, weight + channel * job.taps, bias + channel);
    }
  });
}
