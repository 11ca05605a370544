#include "cpu/dense/matrix.h"
#include "cpu/dense/winograd.h"
#include "cpu/elementwise/elementwise.h"
#include "cpu/training/units.h"

namespace paddle_ext::cpu {

// Some taps of a depthwise filter, along one row. Whole vectors of each pixel are read.
struct Taps {
  const float** sources;  // each tap's first pixel
  float** filters;        // each tap's channels
  int64_t count, step, pixels, channels;

  Taps from(int64_t first) const {
    return {sources + first, filters + first, count - first, step, pixels, channels};
  }
};

}  // namespace paddle_ext::cpu

#define PADDLE_EXT_SIMD_SOURCE "cpu/training/products_simd.h"
#include "cpu/simd/for_each_isa.h"

namespace paddle_ext::cpu {
namespace {

constexpr int64_t kSlack = float_lanes(Isa::kAvx512);  // a last vector may read this far past a row

// Rows of pixels in scratch. Margins stay zero.
class Stage {
 public:
  Stage(int64_t rows, int64_t width, int64_t channels, bool has_margins)
      : step_(pixel_step_for(channels)),
        room_(rows * width * step_ + kSlack),
        image_{room_.data(), width, step_, rows} {
    if (has_margins) clear();
  }
  void clear() const {
    std::fill_n(room_.data(), image_.rows_held * image_.width * step_ + kSlack, 0.f);
  }
  const Image& image() const { return image_; }
  int64_t step() const { return step_; }
  Matrix at(int64_t row, int64_t column) const { return {image_.row(row) + column * step_, step_}; }

 private:
  int64_t step_;
  Scratch<float> room_;
  Image image_;
};

class Backward {
 public:
  Backward(const TrainedLayer& layer, Matrix x, const Upstream& upstream, const LayerGradients& out)
      : l_(layer),
        h_(layer.height),
        w_(layer.width),
        x_(x),
        upstream_(upstream),
        out_(out),
        units_(layer),
        columns_(is_depthwise(l_) ? l_.outputs : l_.outputs / l_.groups),
        total_rows_(!out.dweights      ? 0
                    : is_depthwise(l_) ? l_.taps()
                                       : l_.groups * l_.depth()),
        total_step_(pixel_step_for(round_up(columns_, kSlack))),
        totals_(units_.parts() * total_rows_ * total_step_),
        bias_sums_(units_.parts(), out.dbias ? l_.outputs : 0),
        norm_sums_(units_.parts(), l_.inputs) {}

  void run() {
    is_pointwise(l_) ? pointwise() : is_depthwise(l_) ? depthwise() : dense();
    if (out_.dweights) write_weights();
    bias_sums_.write_sums(out_.dbias);
    if (out_.dnorm) norm_sums_.write_gradients(l_.prologue, out_.dnorm);
  }

 private:
  void pointwise();
  void depthwise();
  void dense();
  void write_weights();

  // A part's sums for the weights, with a row for each group, tap and input, in that order.
  Matrix totals_of(int64_t part) const {
    return {&totals_[part * total_rows_ * total_step_], total_step_};
  }
  void for_each_part(Callback<void(int64_t, Range)> body) const {
    units_.for_each_part([&](int64_t part, Range units) {
      std::fill_n(totals_of(part).data, total_rows_ * total_step_, 0.f);
      body(part, units);
    });
  }

  // These three take a run of a batch's pixels.
  void load_dz(int64_t part, int64_t first, int64_t count, Matrix to) {
    const Matrix z = upstream_.z.data ? upstream_.z.from(first, 0) : Matrix{};
    upstream_.norm.apply(upstream_.du.from(first, 0), z, to, {count, l_.outputs});
    if (out_.dbias) add_moments(to, {count, l_.outputs}, bias_sums_.of_part(part));
  }
  void load_a(int64_t first, int64_t count, Matrix to) const {
    normalise(l_.prologue, x_.from(first, 0), to, {count, l_.inputs});
  }
  void store_dx(int64_t part, int64_t first, int64_t count, Matrix da) {
    const Matrix dx = out_.dx.from(first, 0);
    if (!l_.prologue.is_identity()) {
      pass_activation(l_.prologue, x_.from(first, 0), da, dx, {count, l_.inputs},
                      norm_sums_.of_part(part));
    } else if (da.data != dx.data) {
      copy(da, dx, {count, l_.inputs});
    }
  }

  int64_t padded(const ConvAxis& a) const { return a.pad_before + a.in + a.pad_after; }

  const TrainedLayer& l_;
  const ConvAxis &h_, &w_;
  Matrix x_;
  const Upstream& upstream_;
  const LayerGradients& out_;
  Units units_;
  int64_t columns_, total_rows_, total_step_;
  Scratch<float> totals_;
  ChannelSums bias_sums_, norm_sums_;
};

void Backward::write_weights() {
  const Matrix total = totals_of(0);
  for (int64_t part = 1; part < units_.parts(); ++part)
    combine(Operator::kAdd, total, totals_of(part), total, {total_rows_, columns_});
  if (l_.is_linear) return copy(total, {out_.dweights, l_.outputs}, {l_.inputs, l_.outputs});
  if (is_depthwise(l_))
    return copy({total.data, 1, total_step_}, {out_.dweights, l_.taps()}, {l_.outputs, l_.taps()});
  // A few inputs at a time, with their taps brought together, are then transposed.
  constexpr int64_t kInputs = 16;
  const int64_t inputs = l_.inputs / l_.groups, taps = l_.taps();
  const Scratch<float> rows(kInputs * taps * total_step_);
  for (int64_t group = 0; group < l_.groups; ++group) {
    for_each_block({0, inputs}, taps > 1 ? kInputs : inputs, [&](Range some) {
      const Matrix own = total.from(group * l_.depth() + some.begin, 0);
      for (int64_t tap = 0; tap < taps && taps > 1; ++tap)
        copy(own.from(tap * inputs, 0), {&rows[tap * total_step_], taps * total_step_},
             {some.size(), columns_});
      copy({taps > 1 ? rows.data() : own.data, 1, total_step_},
           {out_.dweights + group * columns_ * l_.depth() + some.begin * taps, l_.depth()},
           {columns_, some.size() * taps});
    });
  }
}

void Backward::pointwise() {
  const Scratch<char> room(PackedMatrix::room_for(l_.outputs, l_.inputs));
  PackedMatrix back(l_.outputs, l_.inputs, {}, room.data());
  const Matrix weights = weight_matrix(l_);
  if (out_.dx.data) back.pack({weights.data, weights.column_step, weights.row_step}, nullptr);
  for_each_part([&](int64_t part, Range units) {
    for (int64_t unit = units.begin; unit < units.end; ++unit) {
      const Range pixels = share({0, l_.pixels()}, unit, units_.count());
      const int64_t first = pixels.begin, count = pixels.size();
      const Stage dz(1, count, l_.outputs, false), a(1, count, l_.inputs, false);
      load_dz(part, first, count, dz.at(0, 0));
      if (out_.dweights) {
        load_a(first, count, a.at(0, 0));
        const Scratch<const float*> windows(count);
        for (int64_t i = 0; i < count; ++i) windows[i] = a.at(0, i).data;
        for_each_block({0, count}, PackedMatrix::kMostBlockRows, [&](Range some) {
          PADDLE_EXT_FOR_ACTIVE_ISA(add_outer_products)(&windows[some.begin], 0,
                                                        dz.at(0, some.begin), some.size(),
                                                        totals_of(part), {l_.inputs, l_.outputs});
        });
      }
      if (!out_.dx.data) continue;
      const Matrix da = l_.prologue.is_identity() ? out_.dx.from(first, 0) : a.at(0, 0);
      multiply(dz.at(0, 0), count, back, back.all_panels(), {da, {}, {}});
      store_dx(part, first, count, da);
    }
  });
}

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
    // Calls body(taps, first pixel) for stretches of `pixels`, which the taps then move along.
    const auto along = [&](int64_t count, int64_t step, int64_t pixels, const auto& body) {
      for_each_block({0, pixels}, kPixelsInCache, [&](Range some) {
        body(Taps{sources.data(), rows.data(), count, step, some.size(), channels}, some.begin);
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
        load_dz(part, (image * h_.out + y) * w_.out, w_.out, dz.at(y, margin));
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

// An image at a time. Where Winograd's method applies, dx is a convolution with the filters turned
// round. Otherwise each pixel of dz makes a window, which is added to the padded image.
void Backward::dense() {
  const int64_t inputs = l_.inputs / l_.groups, taps = l_.taps(), depth = l_.depth(),
                pixels = h_.out * w_.out;
  const auto turned = [](const ConvAxis& a) {
    return ConvAxis{
        a.out, a.taps, 1, a.dilation, a.reach() - 1 - a.pad_before, a.reach() - 1 - a.pad_after,
        a.in};
  };
  const ConvAxis down = turned(h_), across = turned(w_);
  Filters filters{nullptr, nullptr, l_.inputs, l_.outputs,
                  h_.taps, w_.taps, l_.groups, spacing_of(h_, w_)};
  std::unique_ptr<Convolution> convolution;
  std::vector<PackedMatrix> backs;
  if (out_.dx.data) {
    const Scratch<float> moved(l_.outputs * depth);
    if (WinogradConvolution::takes(filters) &&
        std::min({down.pad_before, down.pad_after, across.pad_before, across.pad_after}) >= 0) {
      for (int64_t input = 0; input < l_.inputs; ++input) {
        for (int64_t output = 0; output < l_.outputs; ++output) {
          const float* const filter = l_.weights + (output * l_.inputs + input) * taps;
          std::reverse_copy(filter, filter + taps, &moved[(input * l_.outputs + output) * taps]);
        }
      }
      filters.weights = moved.data(), convolution = Convolution::pack(filters);
    } else {
      for (int64_t at = 0; at < l_.outputs * depth; at += depth)
        copy({const_cast<float*>(l_.weights) + at, 1, taps}, {&moved[at], inputs}, {taps, inputs});
      for (int64_t group = 0; group < l_.groups; ++group)
        backs.emplace_back(columns_, depth)
            .pack({&moved[group * columns_ * depth], depth}, nullptr);
    }
  }

  for_each_part([&](int64_t part, Range images) {
    const Stage a(padded(h_), padded(w_), l_.inputs, true), dz(h_.out, w_.out, l_.outputs, false);
    const Stage da(out_.dx.data ? padded(h_) : 0, padded(w_), l_.inputs, false);
    const Scratch<const float*> windows(pixels);
    for (int64_t i = 0; i < pixels; ++i)
      windows[i] = a.at(i / w_.out * h_.stride, i % w_.out * w_.stride).data;
    // Calls body(the offset in a window, the row among the weights, the length) for taps that
    // adjoin.
    const auto for_each_segment = [&](int64_t group, const auto& body) {
      const int64_t adjoining = w_.dilation * a.step() == inputs ? w_.taps : 1;
      for (int64_t tap = 0; tap < taps; tap += adjoining) {
        const int64_t place =
            tap / w_.taps * h_.dilation * padded(w_) + tap % w_.taps * w_.dilation;
        body(place * a.step() + group * inputs, tap * inputs, adjoining * inputs);
      }
    };
    const auto add_windows = [&](Range some, int64_t group) {
      const Scratch<float> made(some.size() * pixel_step_for(depth));
      const Matrix rows{made.data(), pixel_step_for(depth)};
      multiply(dz.at(0, some.begin).from(0, group * columns_), some.size(), backs[group],
               backs[group].all_panels(), {rows, {}, {}});
      for_each_group(some, w_.out, [&](int64_t y, Range columns) {
        for_each_segment(group, [&](int64_t offset, int64_t first, int64_t length) {
          const Matrix to{da.at(y * h_.stride, columns.begin * w_.stride).data + offset,
                          w_.stride * da.step()};
          const Matrix from = rows.from(y * w_.out + columns.begin - some.begin, first);
          for (int64_t part = 0; part < length;
               part += inputs)  // a tap at a time, since windows overlap
            combine(Operator::kAdd, to.from(0, part), from.from(0, part), to.from(0, part),
                    {columns.size(), inputs});
        });
      });
    };

    for (int64_t image = images.begin; image < images.end; ++image) {
      load_dz(part, image * pixels, pixels, dz.at(0, 0));
      for (int64_t y = 0; out_.dweights && y < h_.in; ++y)
        load_a((image * h_.in + y) * w_.in, w_.in, a.at(h_.pad_before + y, w_.pad_before));
      if (!backs.empty()) da.clear();
      for_each_block({0, pixels}, PackedMatrix::kMostBlockRows, [&](Range some) {
        for (int64_t group = 0; group < l_.groups; ++group) {
          if (!backs.empty()) add_windows(some, group);
          if (!out_.dweights) continue;
          for_each_segment(group, [&](int64_t offset, int64_t first, int64_t length) {
            PADDLE_EXT_FOR_ACTIVE_ISA(add_outer_products)(
                &windows[some.begin], offset, dz.at(0, some.begin).from(0, group * columns_),
                some.size(), totals_of(part).from(group * depth + first, 0), {length, columns_});
          });
        }
      });
      if (convolution) {
        convolution->run({down,
                          across,
                          dz.image(),
                          {da.image().data, w_.in, da.step(), h_.in},
                          {},
                          {},
                          {0, h_.in},
                          {0, convolution->parts()}});
        store_dx(part, image * h_.in * w_.in, h_.in * w_.in, da.at(0, 0));
      }
      for (int64_t y = 0; !backs.empty() && y < h_.in; ++y)
        store_dx(part, (image * h_.in + y) * w_.in, w_.in, da.at(h_.pad_before + y, w_.pad_before));
    }
  });
}

}  // namespace

void layer_backward(const TrainedLayer& layer, Matrix x, const Upstream& upstream,
                    const LayerGradients& out) {
  Backward(layer, x, upstream, out).run();
}

}  // namespace paddle_ext::cpu
