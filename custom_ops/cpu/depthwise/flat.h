// 3x3 convolution at stride 1 of small float32 planes. A plane is one run of numbers, so no lane is
// wasted at a row's end, and nothing is transposed:
//
//   x at -W, 0 and +W  -->  a sum for each column of the filter:  left, middle, right
//   y[i] = left[i - 1] + middle[i] + right[i + 1]                 but not across a row's end

class FlatPlanes {
 public:
  // For one thread.
  explicit FlatPlanes(const ConvShape& s)
      : planes_(s.batch * s.channels),
        width_(s.width.in),
        pixels_(s.height.in * width_),
        vectors_(ceil_div(pixels_, kWidth)),
        margin_(width_ + 2 * kWidth),
        masks_(vectors_),
        copies_(2 * (pixels_ + 2 * margin_)) {
    Mask<float> column = lane_numbers<float>() % int(width_);
    const int step = kWidth % width_;
    for (int64_t i = 0; i < vectors_; ++i) {
      const Mask<float> place = lane_numbers<float>() + int(i * kWidth),
                        is_inside = place < int(pixels_);
      masks_[i] = {is_inside, is_inside & (place >= int(width_)), place < int(pixels_ - width_),
                   is_inside & (column != int(width_ - 1)), is_inside & (column != 0)};
      column += step, column -= (column >= int(width_)) & int(width_);
    }
  }

  int64_t pixels() const { return pixels_; }

  // Loads reach past a plane's ends, into its neighbours. So a plane near either end of the tensor
  // is first copied to scratch, which has a slot for x and one for dy.
  const float* plane(const float* tensor, int64_t index, int slot) const {
    const float* const first = tensor + index * pixels_;
    if (std::min(index, planes_ - 1 - index) * pixels_ >= margin_) return first;
    float* const to = &copies_[slot * (pixels_ + 2 * margin_) + margin_];
    return std::copy_n(first, pixels_, to) - pixels_;
  }

  // Tap k is at taps[k * step]. With `spills`, the last store may run into the next plane, which
  // the caller must then write afterwards.
  void correlate(const float* x, const float* taps, int step, float bias, float* y,
                 bool spills) const {
    Lanes weights[9], before{}, own{}, own_right{}, unused;
#pragma GCC unroll 9
    for (int tap = 0; tap < 9; ++tap) weights[tap] = splat(taps[tap * step]);
    // Each vector is stored a turn late, since it needs the right sum of the next.
    float* to = reinterpret_cast<float*>(&unused);
    for_each_vector(x, [&](int64_t at, const Masks& masks, Lanes above, Lanes level,
                           Lanes below) PADDLE_EXT_INLINE_LAMBDA {
      const auto column = [&](int j, Lanes first) PADDLE_EXT_INLINE_LAMBDA {
        return multiply_add(below, weights[6 + j], multiply_add(level, weights[3 + j], first));
      };
      const Lanes right = keep<float>(masks.has_left, column(2, above * weights[2]));
      store(to, own + shifted<1>(own_right, right));
      const Lanes left = keep<float>(masks.has_right, column(0, above * weights[0]));
      own = column(1, multiply_add(above, weights[1], splat(bias))) +
            shifted<kWidth - 1>(before, left);
      before = left, own_right = right, to = y + at;
    });
    store_some(to, spills && pixels_ >= kWidth ? kWidth : y + pixels_ - to,
               own + shifted<1>(own_right, Lanes{}));
  }

  // Adds to a vector of sums for the bias and for each tap.
  void differentiate(const float* x, const float* dy, Lanes* totals) const {
    Lanes sums[9] = {}, total{};
    for_each_vector(x, [&](int64_t at, const Masks& masks, Lanes above, Lanes level,
                           Lanes below) PADDLE_EXT_INLINE_LAMBDA {
      const auto add_column = [&](int j, Mask<float> lanes) PADDLE_EXT_INLINE_LAMBDA {
        const Lanes gradient = keep<float>(lanes, load(dy + at + 1 - j));
        sums[j] = multiply_add(above, gradient, sums[j]);
        sums[3 + j] = multiply_add(level, gradient, sums[3 + j]);
        sums[6 + j] = multiply_add(below, gradient, sums[6 + j]);
        return gradient;
      };
      add_column(0, masks.has_right), add_column(2, masks.has_left);
      total += add_column(1, masks.is_inside);
    });
    totals[kBias] += total;
#pragma GCC unroll 9
    for (int tap = 0; tap < 9; ++tap) totals[kFirstTap + tap] += sums[tap];
  }

 private:
  // The lanes that hold a pixel, and those with a neighbour on each side.
  struct Masks {
    Mask<float> is_inside, has_above, has_below, has_right, has_left;
  };

  template <int kFirst>
  PADDLE_EXT_INLINE static Lanes shifted(Lanes a, Lanes b) {
    return __builtin_shuffle(a, b, lane_numbers<float>() + kFirst);
  }

  // Calls body(offset, masks, the three rows). Only those near the first and last row need masking.
  template <class Body>
  PADDLE_EXT_INLINE void for_each_vector(const float* x, const Body& body) const {
    const int64_t width = width_, pixels = pixels_;
    const Masks* masks = masks_.data();
    int64_t at = 0;
    const auto along_edge = [&](int64_t end) PADDLE_EXT_INLINE_LAMBDA {
      for (; at < end; at += kWidth, ++masks) {
        body(at, *masks, keep<float>(masks->has_above, load(x + at - width)),
             keep<float>(masks->is_inside, load(x + at)),
             keep<float>(masks->has_below, load(x + at + width)));
      }
    };
    along_edge(width);
    for (; at + kWidth <= pixels - width; at += kWidth, ++masks)
      body(at, *masks, load_once(x + at - width), load_once(x + at), load_once(x + at + width));
    along_edge(pixels);
  }

  int64_t planes_, width_, pixels_, vectors_, margin_;
  Scratch<Masks> masks_;
  Scratch<float> copies_;
};

double flat_operations(const ConvShape& s) {
  return 10.0 * s.batch * s.channels * s.height.in * s.width.in;
}

// The input's gradient is the same with the filter flipped.
void correlate_flat(const ConvShape& s, const float* x, const float* weight, bool is_flipped,
                    const float* bias, float* y) {
  parallel_for(s.batch * s.channels, flat_operations(s), [&](int64_t begin, int64_t end) {
    const FlatPlanes planes(s);
    for (int64_t i = begin, c = begin % s.channels; i < end;
         ++i, c = c + 1 < s.channels ? c + 1 : 0) {
      planes.correlate(planes.plane(x, i, 0), weight + 9 * c + 8 * is_flipped, is_flipped ? -1 : 1,
                       bias ? bias[c] : 0, y + i * planes.pixels(), i + 1 < end);
    }
  });
}

// An image at a time, which reads memory in order.
void differentiate_flat(const ConvShape& s, const Backward<float>& t) {
  constexpr int64_t kSums = kFirstTap + 9, kChannelsInCache = 16;
  parallel_for(s.channels, flat_operations(s), [&](int64_t begin, int64_t end) {
    const FlatPlanes planes(s);
    for_each_block({begin, end}, kChannelsInCache, [&](Range channels) {
      Lanes totals[kChannelsInCache][kSums] = {};
      for (int64_t image = 0; image < s.batch; ++image) {
        for (int64_t c = channels.begin, i = image * s.channels + c; c < channels.end; ++c, ++i) {
          const float* const dy = planes.plane(t.dy, i, 1);
          planes.differentiate(planes.plane(t.x, i, 0), dy, totals[c - channels.begin]);
          if (t.dx)
            planes.correlate(dy, t.weight + 9 * c + 8, -1, 0, t.dx + i * planes.pixels(),
                             c + 1 < channels.end);
        }
      }
      for (int64_t c = channels.begin; c < channels.end; ++c)
        store_lane_sums(totals[c - channels.begin], 9, t.dweight + 9 * c, t.dbias + c);
    });
  });
}
