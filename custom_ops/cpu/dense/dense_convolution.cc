#include "cpu/dense/dense_convolution.h"

#include <cassert>

#include "cpu/elementwise/elementwise.h"
#include "cpu/processor.h"
#include "cpu/threads.h"

namespace paddle_ext::cpu {
namespace {

// Copies the rows under some outputs' windows, with zeros for padding.
void copy_padded(const ConvRows& job, Range rows, int64_t channels, int64_t padded_width,
                 float* to) {
  const ConvAxis &h = job.height, &w = job.width;
  const Range columns = inside(-w.pad_before, 1, padded_width, {0, w.in});
  const int64_t top = rows.begin * h.stride - h.pad_before;
  for (int64_t y = top; y < top + (rows.size() - 1) * h.stride + h.reach(); ++y) {
    const Range live = y >= 0 && y < h.in ? columns : Range{0, 0};
    std::fill_n(to, live.begin * channels, 0.f);
    if (live.size() > 0) {
      copy({job.x.row(y), job.x.pixel_step}, {to + live.begin * channels, channels},
           {live.size(), channels});
    }
    std::fill(to + live.end * channels, to + padded_width * channels, 0.f);
    to += padded_width * channels;
  }
}

}  // namespace

DenseConvolution::DenseConvolution(const Filters& f)
    : Convolution(f), inputs_a_group_(f.inputs_a_group) {
  const int64_t outputs = f.outputs / f.groups, depth = f.inputs_a_group * f.taps();
  std::vector<float> by_tap(f.taps() > 1 ? outputs * depth : 0);
  for (int64_t group = 0; group < f.groups; ++group) {
    float* weights = const_cast<float*>(f.weights) + group * outputs * depth;
    if (f.taps() > 1) {
      for (int64_t at = 0; at < outputs * depth; at += depth) {
        copy({weights + at, 1, f.taps()}, {&by_tap[at], f.inputs_a_group},
             {f.taps(), f.inputs_a_group});
      }
      weights = by_tap.data();
    }
    const auto for_each_tap = [&](const float* channels) {
      std::vector<float> rows;
      for (int64_t k = 0; channels && k < depth; ++k)
        rows.push_back(channels[group * f.inputs_a_group + k % f.inputs_a_group]);
      return rows;
    };
    groups_.emplace_back(depth, outputs, f.rounding.narrowest)
        .pack({weights, 1, depth}, f.bias ? f.bias + group * outputs : nullptr,
              for_each_tap(f.rounding.gains).data(), for_each_tap(f.rounding.means).data());
  }
}

void DenseConvolution::run(const ConvRows& job) const {
  const ConvAxis &h = job.height, &w = job.width;
  const int64_t padded_width = (w.out - 1) * w.stride + w.reach();
  const Range read = rows_read(h, job.rows);
  const bool is_padded = w.pad_before > 0 || padded_width > w.in ||
                         read.size() < (job.rows.size() - 1) * h.stride + h.reach();
  if (!is_padded && read.begin % job.x.rows_held + read.size() <= job.x.rows_held) {
    return multiply_windows(job, job.rows, job.x.row(read.begin), w.in * job.x.pixel_step,
                            job.x.pixel_step);
  }
  if (!is_padded && h.taps == 1) {  // the rows wrap round
    for (int64_t y = job.rows.begin; y < job.rows.end; ++y) {
      multiply_windows(job, {y, y + 1}, job.x.row(y * h.stride - h.pad_before), 0,
                       job.x.pixel_step);
    }
    return;
  }

  // Neighbouring bands both copy the rows under the filter, so a band is as tall as cache allows.
  const int64_t channels = inputs_a_group_ * groups_.size(), row_step = padded_width * channels;
  const int64_t fitting =
      (cache_bytes() / 2 / int64_t(sizeof(float)) / row_step - h.reach()) / h.stride + 1;
  const int64_t band_rows = std::max(fitting, ceil_div(groups_[0].block_rows(), w.out));
  for_each_block(job.rows, band_rows, [&](Range rows) {
    const int64_t count = ((rows.size() - 1) * h.stride + h.reach()) * row_step;
    const Scratch<float> band(count);
    copy_padded(job, rows, channels, padded_width, band.data());
    multiply_windows(job, rows, band.data(), row_step, channels);
  });
}

void DenseConvolution::multiply_windows(const ConvRows& job, Range rows, const float* corner,
                                        int64_t row_step, int64_t pixel_step) const {
  const ConvAxis &h = job.height, &w = job.width;
  const int64_t adjoining = w.dilation * pixel_step == inputs_a_group_ ? w.taps : 1;
  const Scratch<int64_t> segments(h.taps * w.taps);
  int64_t segment_count = 0;
  const Result whole{
      {job.y.row(rows.begin), job.y.pixel_step},
      {job.addend.data ? job.addend.row(rows.begin) : nullptr, job.addend.pixel_step},
      job.function};
  for (int64_t i = 0; i < h.taps; ++i) {
    for (int64_t j = 0; j < w.taps; j += adjoining) {
      segments[segment_count++] = i * h.dilation * row_step + j * w.dilation * pixel_step;
    }
  }

  const int64_t panels = groups_[0].all_panels().size();
  const float* windows[PackedMatrix::kMostBlockRows];
  for_each_block({0, rows.size() * w.out}, groups_[0].block_rows(), [&](Range pixels) {
    for (int64_t group = job.parts.begin / panels; group * panels < job.parts.end; ++group) {
      const float** next = windows;
      for_each_group(pixels, w.out, [&](int64_t y, Range columns) {
        const float* const row = corner + y * h.stride * row_step + group * inputs_a_group_;
        for (int64_t x = columns.begin; x < columns.end; ++x)
          *next++ = row + x * w.stride * pixel_step;
      });
      const PackedMatrix& matrix = groups_[group];
      multiply(
          {windows, pixels.size(), segments.data(), segment_count, adjoining * inputs_a_group_},
          matrix, inside(group * panels, 1, panels, job.parts),
          whole.from(pixels.begin, group * matrix.columns()));
    }
  });
}

}  // namespace paddle_ext::cpu
