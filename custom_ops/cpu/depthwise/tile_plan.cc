#include "cpu/depthwise/tile_plan.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace paddle_ext::cpu {
namespace {

constexpr int64_t kBandBytes = 12 << 10;

// Dropping the taps that only ever see padding bounds scratch by the tensors' sizes.
Pass without_dead_taps(Pass pass) {
  const Range live = inside(pass.origin, pass.spacing, pass.taps,
                            {-(pass.outputs - 1) * pass.stride, pass.source_size});
  pass.origin += live.begin * pass.spacing;
  pass.first_weight += live.begin * pass.weight_step;
  pass.taps = live.size();
  return pass;
}

std::vector<Pass> forward_passes(const ConvAxis& a) {
  return {
      without_dead_taps({a.out, 0, 1, -a.pad_before, a.stride, a.in, a.taps, a.dilation, 0, 1})};
}

// Inputs that are equal modulo the stride meet the same taps: each such phase is a pass of stride 1
// over the output gradient, with those taps reversed.
std::vector<Pass> gradient_passes(const ConvAxis& a) {
  const int64_t common = std::gcd(a.stride, a.dilation);
  std::vector<Pass> passes;
  for (int64_t phase = 0; phase < std::min(a.stride, a.in); ++phase) {
    passes.push_back({ceil_div(a.in - phase, a.stride), phase, a.stride, 0, 1, a.out, 0,
                      a.dilation / common, 0, -a.stride / common});
  }
  for (int64_t tap = a.taps - 1; tap >= 0; --tap) {
    const int64_t offset = tap * a.dilation - a.pad_before;
    const int64_t shift = floor_div(offset, a.stride), phase = offset - shift * a.stride;
    if (phase < a.in && passes[phase].taps++ == 0) {
      passes[phase].origin = -shift;
      passes[phase].first_weight = tap;
    }
  }
  for (Pass& pass : passes) pass = without_dead_taps(pass);
  return passes;
}

// The next tile of `left`: a long one, unless that leaves too few outputs to hide the FMA latency.
Range next_tile(Range left, Registers registers) {
  const int64_t longest = registers.long_tile(), usual = registers.tile_outputs();
  if (longest > usual && (left.size() == longest || left.size() >= longest + usual / 2))
    return {left.begin, left.begin + longest};
  return share(left, 0, ceil_div(left.size(), usual));
}

Layout make_layout(int64_t c, int64_t h, int64_t w, bool channels_last) {
  return channels_last ? Layout{c, h, w, c * h * w, 1, w * c, c}
                       : Layout{c, h, w, c * h * w, h * w, w, 1};
}

Layout input_layout(const ConvShape& s) {
  return make_layout(s.channels, s.height.in, s.width.in, s.channels_last);
}

Layout output_layout(const ConvShape& s) {
  return make_layout(s.out_channels, s.height.out, s.width.out, s.channels_last);
}

}  // namespace

Correlation Correlation::forward(const ConvShape& s) {
  return {s.batch,
          1,
          s.multiplier(),
          s.width.taps,
          s.taps(),
          input_layout(s),
          output_layout(s),
          forward_passes(s.height),
          forward_passes(s.width)};
}

Correlation Correlation::input_gradient(const ConvShape& s) {
  return {s.batch,
          s.multiplier(),
          1,
          s.width.taps,
          s.taps(),
          output_layout(s),
          input_layout(s),
          gradient_passes(s.height),
          gradient_passes(s.width)};
}

double Correlation::mean_taps(const std::vector<Pass>& axis) {
  double taps = 0;
  for (const Pass& pass : axis) taps += pass.taps;
  return taps / axis.size();
}

double Correlation::operations() const {
  const double per_output = 1 + fan_in * mean_taps(vertical) * mean_taps(horizontal);
  return batch * (target.image_step * per_output + source.image_step);
}

void Stencil::reserve(const std::vector<Pass>& along, const std::vector<Pass>& across,
                      Registers registers) {
  tiles.reserve(along.size() * ceil_div(along.front().outputs, registers.tile_outputs()));
  runs.reserve(2 * tiles.capacity());
  taps.reserve(across.size() * across.front().taps);
}

Range Stencil::add_tiles(const std::vector<Pass>& axis, Range targets, Pitch pitch,
                         Registers registers) {
  // The passes of an axis differ only in their offsets and lengths.
  const Pass& any = axis.front();
  const int64_t tap_step = any.stride % any.spacing == 0 ? any.stride / any.spacing : 0;
  step = {any.stride * pitch.source, any.target_step * pitch.target,
          tap_step * any.weight_step * pitch.weight};
  Range read{any.source_size, 0};

  // Adds `length` taps, `tap_step` apart from `tap`, in runs that fit the registers.
  const auto add_runs = [&](const Pass& pass, Range outputs, int64_t tap, int64_t length) {
    const int64_t start = pass.origin + outputs.begin * pass.stride + tap * pass.spacing;
    const Range useful =
        inside(start, pass.stride, length, {-(outputs.size() - 1) * pass.stride, pass.source_size});
    const int64_t parts = ceil_div(useful.size(), registers.run_taps());
    for (int64_t part = 0; part < parts; ++part) {
      const Range run = share(useful, part, parts);
      const int64_t first = start + run.begin * pass.stride;
      const Range live =
          inside(first, pass.stride, outputs.size() + run.size() - 1, {0, pass.source_size});
      if (live.size() == 0) continue;
      const int64_t weight = pass.first_weight + (tap + run.begin * tap_step) * pass.weight_step;
      runs.push_back({first * pitch.source, weight * pitch.weight, int(run.size()),
                      (1u << live.end) - (1u << live.begin)});
      read = {std::min(read.begin, first + live.begin * pass.stride),
              std::max(read.end, first + (live.end - 1) * pass.stride + 1)};
    }
  };

  for (const Pass& pass : axis) {
    const Range all = inside(pass.first_target, pass.target_step, pass.outputs, targets);
    for (Range outputs{0, all.begin}; outputs.end < all.end;) {
      outputs = next_tile({outputs.end, all.end}, registers);
      const int64_t first_run = runs.size();
      for (int64_t tap = 0; tap < (tap_step ? std::min(tap_step, pass.taps) : pass.taps); ++tap) {
        add_runs(pass, outputs, tap, tap_step ? ceil_div(pass.taps - tap, tap_step) : 1);
      }
      tiles.push_back({(pass.first_target + outputs.begin * pass.target_step) * pitch.target,
                       int(outputs.size()),
                       {first_run, int64_t(runs.size())}});
    }
  }
  return read.size() > 0 ? read : Range{0, 0};
}

void Stencil::add_lines(const std::vector<Pass>& axis, Pitch pitch) {
  const int64_t target_step = axis.front().target_step;
  int64_t targets = 0;
  for (const Pass& pass : axis) targets += pass.outputs;
  lines.resize(targets);
  for (const Pass& pass : axis) {
    const int64_t first_tap = taps.size();
    for (int64_t tap = 0; tap < pass.taps; ++tap) {
      taps.push_back({tap * pass.spacing * pitch.source,
                      (pass.first_weight + tap * pass.weight_step) * pitch.weight});
    }
    for (int64_t output = 0; output < pass.outputs; ++output) {
      const int64_t start = pass.origin + output * pass.stride;
      const int64_t target = pass.first_target + output * target_step;
      const Range live = inside(start, pass.spacing, pass.taps, {0, pass.source_size});
      lines[target] = {start * pitch.source,
                       target * pitch.target,
                       {first_tap + live.begin, first_tap + live.end}};
    }
  }
}

void Stencil::wrap_lines(int64_t source_size, int64_t target_size) {
  const std::vector<Tap> shared = std::exchange(taps, {});
  for (Line& line : lines) {
    const int64_t first = taps.size();
    for (int64_t i = line.taps.begin; i < line.taps.end; ++i)
      taps.push_back({(line.source + shared[i].source) % source_size, shared[i].weight});
    line = {0, line.target % target_size, {first, int64_t(taps.size())}};
  }
}

Stencil plan_channels(const Correlation& job, int64_t source_pixel, int64_t target_pixel,
                      Registers registers) {
  Stencil stencil;
  stencil.reserve(job.horizontal, job.vertical, registers);
  stencil.add_tiles(job.horizontal, {0, job.target.width}, {source_pixel, target_pixel, 1},
                    registers);
  stencil.add_lines(job.vertical, {job.source.width * source_pixel, job.target.width * target_pixel,
                                   job.filter_width});
  return stencil;
}

ColumnPlan::ColumnPlan(const Correlation& job, Registers registers, bool always_stage)
    : stages_target(always_stage || job.fan_in > 1 || job.horizontal.size() > 1 ||
                    job.target.pixel_step > 1 || job.target.width < registers.lanes) {
  stencil.reserve(job.vertical, job.horizontal, registers);
  lay_out_target(job, registers.lanes);
  lay_out_source(job, registers.lanes);
  split_into_bands(job, registers);
}

void ColumnPlan::lay_out_target(const Correlation& job, int64_t lanes) {
  const int64_t widest = job.horizontal.front().outputs;
  line_width = stages_target ? round_up(widest, lanes) : widest;
  for (const Pass& pass : job.horizontal) {
    target_strips.push_back({pass.first_target, pass.target_step, pass.outputs, target_pitch});
    target_pitch += line_width;
  }
}

void ColumnPlan::lay_out_source(const Correlation& job, int64_t lanes) {
  // Column c is entry c / stride of the strip for phase c % stride.
  const int64_t stride = job.horizontal.front().stride;
  const auto locate = [&](const Pass& pass, int64_t tap) {
    const int64_t column = pass.origin + tap * pass.spacing, entry = floor_div(column, stride);
    return std::pair{column - entry * stride, entry};
  };

  std::map<int64_t, Range> entries;
  for (const Pass& pass : job.horizontal) {
    for (int64_t tap = 0; tap < pass.taps; ++tap) {
      const auto [phase, entry] = locate(pass, tap);
      Range& read = entries.try_emplace(phase, Range{entry, entry}).first->second;
      read = {std::min(read.begin, entry), std::max(read.end, entry + line_width)};
    }
  }

  std::map<int64_t, int64_t> entry_zero;
  for (const auto& [phase, read] : entries) {
    const int64_t first = phase + read.begin * stride;
    const Range live = inside(first, stride, read.size(), {0, job.source.width});
    const int64_t offset = round_up(source_pitch + live.begin, lanes);  // for aligned stores
    source_strips.push_back({first + live.begin * stride, stride, live.size(), offset});
    entry_zero[phase] = offset - live.begin - read.begin;
    source_pitch = offset - live.begin + read.size();
  }
  source_pitch = round_up(std::max<int64_t>(source_pitch, 1), lanes);

  for (size_t index = 0; index < job.horizontal.size(); ++index) {
    const Pass& pass = job.horizontal[index];
    const int64_t first_tap = stencil.taps.size();
    for (int64_t tap = 0; tap < pass.taps; ++tap) {
      const auto [phase, entry] = locate(pass, tap);
      stencil.taps.push_back(
          {entry_zero[phase] + entry, pass.first_weight + tap * pass.weight_step});
    }
    stencil.lines.push_back({0, target_strips[index].offset, {first_tap, first_tap + pass.taps}});
  }
}

void ColumnPlan::split_into_bands(const Correlation& job, Registers registers) {
  const Pass& pass = job.vertical.front();
  const int64_t tile_rows = registers.long_tile() * pass.target_step;
  const int64_t tile_sources = registers.long_tile() * pass.stride;
  const int64_t tile_elements =
      tile_sources * source_pitch + (stages_target ? tile_rows * target_pitch : 0);
  // Neighbouring bands both copy the rows under the filter, so a band spans at least twice those.
  const int64_t tiles = std::max({int64_t{1}, kBandBytes / registers.element_bytes / tile_elements,
                                  ceil_div(2 * (pass.taps - 1) * pass.spacing, tile_sources)});
  const int64_t all_tiles = ceil_div(job.target.height, tile_rows);
  const int64_t parts = ceil_div(all_tiles, tiles);
  for (int64_t part = 0; part < parts; ++part) {
    const Range group = share({0, all_tiles}, part, parts);
    const Range rows{share({0, job.target.height}, group.begin, all_tiles).begin,
                     share({0, job.target.height}, group.end - 1, all_tiles).end};
    const int64_t first_tile = stencil.tiles.size();
    const Range read = stencil.add_tiles(job.vertical, rows,
                                         {source_pitch, target_pitch, job.filter_width}, registers);
    bands.push_back({read, rows, {first_tile, int64_t(stencil.tiles.size())}});
    source_rows = std::max(source_rows, read.size());
    target_rows = std::max(target_rows, rows.size());
  }
}

}  // namespace paddle_ext::cpu
