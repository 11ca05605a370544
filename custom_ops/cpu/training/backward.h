// What the backward passes of pointwise, depthwise and dense layers share.
#pragma once

#include "cpu/elementwise/elementwise.h"
#include "cpu/lookahead.h"
#include "cpu/scratch.h"
#include "cpu/simd/isa.h"
#include "cpu/training/heavy.h"

namespace paddle_ext::cpu {

// totals[r][c] += the sum over pixels p of windows[p][first + r] * dz[p][c]
// Whole vectors of dz are read, and of totals written.
void add_outer_products(const float* const* windows, int64_t first, Matrix dz, int64_t pixels,
                        Matrix totals, Extent, Lookahead* = nullptr);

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
  Image image(int64_t top, int64_t rows) const {
    return {image_.row(top), image_.width, step_, rows};
  }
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
        total_rows_(!out.dweights || is_heavy(l_) ? 0
                    : is_depthwise(l_)            ? l_.taps()
                                                  : l_.groups * l_.depth()),
        total_step_(pixel_step_for(round_up(columns_, kSlack))),
        totals_(units_.parts() * total_rows_ * total_step_),
        bias_sums_(units_.parts(), out.dbias ? l_.outputs : 0),
        norm_sums_(units_.parts(), l_.inputs) {}

  void run() {
    is_heavy(l_)       ? heavy()
    : is_pointwise(l_) ? pointwise()
    : is_depthwise(l_) ? depthwise()
                       : dense();
    if (total_rows_ > 0) write_weights();
    bias_sums_.write_sums(out_.dbias);
    if (out_.dnorm) norm_sums_.write_gradients(l_.prologue, out_.dnorm);
  }

 private:
  void heavy();
  void pointwise();
  void depthwise();
  void dense();
  void add_by_tiles(const Stage& a, const Stage& dz, int64_t images, Matrix points) const;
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
    if (out_.dbias && !upstream_.norm.uses_batch())
      add_moments(to, {count, l_.outputs}, bias_sums_.of_part(part));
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

  // What those will touch next, for runs of the input's and the output's pixels.
  Lookahead lookahead(double work, Range dx, Range x, Range dz) const {
    Lookahead next(work);
    next.add(out_.dx, dx), next.add(upstream_.du, dz), next.add(upstream_.z, dz), next.add(x_, x);
    return next;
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

}  // namespace paddle_ext::cpu
