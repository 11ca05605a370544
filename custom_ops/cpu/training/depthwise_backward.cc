#include "cpu/elementwise/elementwise.h"
#include "cpu/training/backward.h"

namespace paddle_ext::cpu {

// Some taps of a depthwise filter, along one row. Whole vectors of each pixel are read.
struct Taps {
  const float** sources;  // each tap's first pixel
  float** filters;        // each tap's channels
  int64_t count, step, pixels, channels;
  Lookahead& lookahead;

  Lookahead::Stream ahead(int taps, int lanes) const {
    return lookahead.take(taps * pixels * channels, pixels * ceil_div(channels, lanes));
  }
  Taps from(int64_t first) const {
    return {sources + first, filters + first, count - first, step, pixels, channels, lookahead};
  }
};

}  // namespace paddle_ext::cpu

#define PADDLE_EXT_SIMD_SOURCE "cpu/training/taps_simd.h"
#include "cpu/simd/for_each_isa.h"

namespace paddle_ext::cpu {

// Row by row, through two rings with margins of zeros.
void Backward::depthwise() {
  constexpr int64_t kPixelsInCache = 32;
  const int64_t channels = l_.inputs, taps = l_.taps(), filter_step = round_up(channels, kSlack);
  const Scratch<float> filters(taps * filter_step);
  std::fill_n(filters.data(), taps * filter_step, 0.f);
  copy({const_cast<float*>(l_.weights), 1, taps}, {filters.data(), filter_step}, {taps, channels});
  const int64_t margin = ceil_div(w_.reach(), w_.stride),
                dz_width = margin + ceil_div(padded(w_), w_.stride);

  for_each_part([&](int64_t part, Range images) {
    const Stage a(std::min(h_.reach(), h_.in), padded(w_), channels, true);
    const Stage dz(std::min(ceil_div(h_.reach(), h_.stride) + 1, h_.out), dz_width, channels, true),
        da(1, w_.in, channels, false);
    const Scratch<const float*> sources(taps);
    const Scratch<float*> rows(taps);
    Lookahead next(1);
    // Calls body(taps, first pixel) for stretches of `pixels`, which the taps then move along.
    const auto along = [&](int64_t count, int64_t step, int64_t pixels, const auto& body) {
      for_each_block({0, pixels}, kPixelsInCache, [&](Range some) {
        body(Taps{sources.data(), rows.data(), count, step, some.size(), channels, next},
             some.begin);
        for (int64_t i = 0; i < count; ++i) sources[i] += some.size() * step;
      });
    };
    const auto add_to_weights = [&](int64_t y) {
      int64_t count = 0;
      const int64_t top = y * h_.stride - h_.pad_before;
      const Range live = inside(top, h_.dilation, h_.taps, {0, h_.in});
      for (int64_t i = live.begin; i < live.end; ++i) {
        const Matrix row = a.at(top + i * h_.dilation, 0);
        for (int64_t j = 0; j < w_.taps; ++j, ++count)
          sources[count] = row.row(j * w_.dilation),
          rows[count] = totals_of(part).row(i * w_.taps + j);
      }
      along(count, w_.stride * a.step(), w_.out, [&](const Taps& some, int64_t x) {
        PADDLE_EXT_FOR_ACTIVE_ISA(sum_taps)(some, dz.at(y, margin + x));
      });
    };
    // Columns that lie a stride apart share their taps.
    const auto make_da = [&](int64_t y) {
      for (int64_t phase = 0; phase < std::min(w_.stride, w_.in); ++phase) {
        int64_t count = 0;
        for (int64_t i = 0; i < h_.taps; ++i) {
          const int64_t down = y + h_.pad_before - i * h_.dilation;
          if (down < 0 || down % h_.stride || down / h_.stride >= h_.out) continue;
          const Matrix row = dz.at(down / h_.stride, margin);
          for (int64_t j = 0; j < w_.taps; ++j) {
            const int64_t across = phase + w_.pad_before - j * w_.dilation;
            if (across % w_.stride) continue;
            sources[count] = row.row(across / w_.stride),
            rows[count++] = &filters[(i * w_.taps + j) * filter_step];
          }
        }
        const Matrix out{da.at(0, phase).data, w_.stride * da.step()};
        const int64_t pixels = ceil_div(w_.in - phase, w_.stride);
        for (int64_t x = 0; x < pixels && count == 0; ++x) std::fill_n(out.row(x), channels, 0.f);
        along(count, dz.step(), pixels, [&](const Taps& some, int64_t x) {
          PADDLE_EXT_FOR_ACTIVE_ISA(apply_taps)(some, out.from(x, 0));
        });
      }
    };

    for (int64_t image = images.begin; image < images.end; ++image) {
      for (int64_t y = 0, staged = 0, done = 0; y < h_.out; ++y) {
        const auto inputs_of = [&](int64_t row, int64_t rows) {
          return Range{(image * h_.in + row) * w_.in, (image * h_.in + row + rows) * w_.in};
        };
        const int64_t first = (image * h_.out + y) * w_.out;
        next = lookahead(2.0 * taps * w_.out * channels, inputs_of(done + h_.stride, h_.stride),
                         inputs_of(rows_read(h_, {y, y + 1}).end, h_.stride),
                         after({first, first + w_.out}));
        load_dz(part, first, w_.out, dz.at(y, margin));
        if (out_.dweights) {
          for (; staged < rows_read(h_, {y, y + 1}).end; ++staged)
            load_a((image * h_.in + staged) * w_.in, w_.in, a.at(staged, w_.pad_before));
          add_to_weights(y);
        }
        const int64_t complete = y + 1 == h_.out ? h_.in : rows_read(h_, {y + 1, y + 2}).begin;
        for (; out_.dx.data && done < complete; ++done) {
          make_da(done);
          store_dx(part, (image * h_.in + done) * w_.in, w_.in, da.at(0, 0));
        }
      }
    }
  });
}

}  // namespace paddle_ext::cpu
