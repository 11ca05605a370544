// Runs the Paddle-free kernels on seeded random shapes against naive loops. Every buffer has its
// exact size, so that a sanitizer sees any stray access.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <random>

#include "contexts.h"
#include "cpu/boxes/nms.h"
#include "cpu/boxes/rotated.h"
#include "cpu/depthwise/depthwise.h"
#include "cpu/norm/batch_norm.h"
#include "cpu/threads.h"
#include "cpu/training/layer.h"
#include "cpu/training/nchw.h"

namespace {

using namespace paddle_ext;

std::mt19937 random_bits(0);

int pick(int least, int most) { return least + random_bits() % (most - least + 1); }

// Small integers, whose sums are exact.
template <class T>
std::vector<T> random_tensor(const Dims& dims) {
  int64_t count = 1;
  for (int64_t size : dims) count *= size;
  std::vector<T> values(count);
  for (T& value : values) value = pick(-3, 3);
  return values;
}

ConvShape random_convolution() {
  const bool few_channels = pick(0, 1);
  const int channels = few_channels ? pick(1, 3) : pick(4, 35);
  const int room = few_channels ? 70 : pick(0, 9);
  const ConvOptions options{{pick(1, 3), pick(1, 3)},
                            {pick(0, 4), pick(0, 4), pick(0, 4), pick(0, 4)},
                            {pick(0, 2) ? 1 : pick(2, 3), pick(0, 2) ? 1 : pick(2, 3)},
                            false,
                            pick(0, 2) == 0};
  const int taps[2] = {pick(1, 7), pick(1, 7)};
  int size[2];
  for (int axis = 0; axis < 2; ++axis) {
    const int pads = options.paddings[2 * axis] + options.paddings[2 * axis + 1];
    size[axis] = std::max((taps[axis] - 1) * options.dilations[axis] + 1 - pads, 1) + pick(0, room);
  }
  const int batch = pick(1, 2);
  return {options.channels_last ? Dims{batch, size[0], size[1], channels}
                                : Dims{batch, channels, size[0], size[1]},
          {channels * (pick(0, 3) ? 1 : 2), 1, taps[0], taps[1]},
          options};
}

// Mostly within reach of the 3x3 kernels, on either side of each of their conditions.
ConvShape random_3x3_convolution() {
  const auto pad = [] { return pick(0, 19) ? pick(0, 3) : pick(4, 40); };
  const int dilation = pick(0, 3) ? 1 : pick(2, 9), most_stride = dilation > 1 ? 1 : 2;
  const ConvOptions options{{pick(1, most_stride), pick(1, most_stride)},
                            {pad(), pad(), pad(), pad()},
                            {dilation, pick(0, 3) ? dilation : 1}};
  const int channels = pick(1, 3), reach = 2 * dilation + 1;
  return {{pick(1, 2), channels, reach + pick(0, pick(0, 29) ? 12 : 300), reach + pick(0, 70)},
          {channels * (pick(0, 5) ? 1 : 2), 1, 3, 3},
          options};
}

// Wide, and with rows that fill the taller blocks of a processor with 32 registers, or nearly.
ConvShape random_tall_convolution() {
  const int dilation = pick(0, 3) ? 1 : 2, channels = pick(1, 3);
  const int height = 8 * dilation * pick(1, pick(0, 9) ? 3 : 20) - pick(0, 3);
  const ConvOptions options{{1, 1}, {dilation, dilation, dilation, dilation}, {dilation, dilation}};
  return {{pick(1, 2), channels, height, pick(20, 70)}, {channels, 1, 3, 3}, options};
}

ConvShape random_flat_convolution() {
  const int channels = pick(1, 18);
  return {{pick(1, 2), channels, pick(1, 9), pick(1, 32)},
          {channels, 1, 3, 3},
          {{1, 1}, {1, 1, 1, 1}, {1, 1}}};
}

template <class T>
bool convolution_matches(const ConvShape& s) {
  const ConvAxis &h = s.height, &w = s.width;
  const auto x = random_tensor<T>(s.input_dims()), dy = random_tensor<T>(s.output_dims());
  const auto weight = random_tensor<T>(s.weight_dims()), bias = random_tensor<T>({s.out_channels});
  const auto at = [&](int64_t n, int64_t c, int64_t i, int64_t j, const Dims& d) {
    return s.channels_last ? ((n * d[1] + i) * d[2] + j) * d[3] + c
                           : ((n * d[1] + c) * d[2] + i) * d[3] + j;
  };

  const Dims in_dims = s.input_dims(), out_dims = s.output_dims();
  std::vector<T> y(dy.size()), dx(x.size()), dweight(weight.size()), dbias(bias.size());
  for (int64_t plane = 0; plane < s.batch * s.out_channels; ++plane) {
    const int64_t n = plane / s.out_channels, c = plane % s.out_channels;
    for (int64_t pixel = 0; pixel < h.out * w.out; ++pixel) {
      const int64_t i = pixel / w.out, j = pixel % w.out, out = at(n, c, i, j, out_dims);
      y[out] = bias[c];
      dbias[c] += dy[out];
      for (int64_t tap = 0; tap < s.taps(); ++tap) {
        const int64_t row = i * h.stride + tap / w.taps * h.dilation - h.pad_before;
        const int64_t column = j * w.stride + tap % w.taps * w.dilation - w.pad_before;
        if (row < 0 || row >= h.in || column < 0 || column >= w.in) continue;
        const int64_t in = at(n, c / s.multiplier(), row, column, in_dims);
        y[out] += x[in] * weight[c * s.taps() + tap];
        dx[in] += dy[out] * weight[c * s.taps() + tap];
        dweight[c * s.taps() + tap] += dy[out] * x[in];
      }
    }
  }

  std::vector<T> got_y(y.size(), NAN), got_dx(dx.size(), NAN);
  std::vector<T> got_dweight(dweight.size(), NAN), got_dbias(dbias.size(), NAN);
  cpu::depthwise_forward(s, x.data(), weight.data(), bias.data(), got_y.data());
  const auto backward = [&](T* dx, T* dweight) {
    cpu::depthwise_backward<T>(s,
                               {x.data(), weight.data(), dy.data(), dx, dweight, got_dbias.data()});
  };
  if (pick(0, 1)) {
    backward(got_dx.data(), got_dweight.data());
  } else {
    backward(got_dx.data(), nullptr);
    backward(nullptr, got_dweight.data());
  }
  return got_y == y && got_dx == dx && got_dweight == dweight && got_dbias == dbias;
}

template <class T>
double naive_iou(const T* a, const T* b) {
  const auto extent = [](double low, double high) { return std::max(high - low, 0.0); };
  const double inside = extent(std::max(a[0], b[0]), std::min(a[2], b[2])) *
                        extent(std::max(a[1], b[1]), std::min(a[3], b[3]));
  const double areas =
      extent(a[0], a[2]) * extent(a[1], a[3]) + extent(b[0], b[2]) * extent(b[1], b[3]);
  return inside == 0 ? 0 : inside / (areas - inside);
}

BoxOptions random_box_options() {
  const BoxFormat format = BoxFormat(pick(0, 4));
  if (format >= BoxFormat::kCxcywha) return {BoxMode(pick(0, 1)), format, false};
  return pick(0, 1) ? BoxOptions{} : BoxOptions{BoxMode(pick(0, 4)), format, pick(0, 1) == 1};
}

template <class T>
const cpu::BoxKernels<T>& kernels_for(BoxOptions options) {
  return options.rotated() ? cpu::rotated_box_kernels<T>() : cpu::box_kernels<T>();
}

// Plain IoU is compared with the loop above; every mode must agree with its own match, and with the
// narrowest build bit for bit.
template <class T>
bool boxes_match(const char* isa) {
  const bool aligned = pick(0, 3) == 0;
  const int64_t batches = pick(1, 2), n = pick(1, 35);
  const int64_t m = aligned ? n : pick(0, 19) ? pick(1, 35) : pick(2044, 2064);
  const BoxOptions options = random_box_options();
  const Dims first{batches, n, options.numbers()}, second{m, options.numbers()};
  const BoxShape shape(first, second, aligned, options);
  const auto a = random_tensor<T>(first), b = random_tensor<T>(second);
  const auto dy = random_tensor<T>(shape.output_dims());
  const auto run = [&](const char* name) {
    const cpu::Scope scope(context_with(name, cpu::thread_count()));
    const cpu::BoxKernels<T>& build = kernels_for<T>(options);
    std::vector<T> out(dy.size(), NAN), da(a.size(), NAN), db(batches * b.size(), NAN);
    build.similarity(shape, options, a.data(), b.data(), out.data());
    build.gradient(shape, options, true, a.data(), b.data(), dy.data(), da.data());
    build.gradient(shape, options, false, a.data(), b.data(), dy.data(), db.data());
    return std::vector{out, da, db};
  };
  const auto narrowest = run("baseline"), results = run(isa);
  if (results != narrowest) return false;
  if (aligned) return true;

  std::vector<T> best(batches * n);
  std::vector<int64_t> index(batches * n);
  kernels_for<T>(options).match(shape, options, a.data(), b.data(), best.data(), index.data());
  for (int64_t i = 0; i < batches * n; ++i) {
    const T* row = results[0].data() + i * m;
    if (std::max_element(row, row + m) - row != index[i] || row[index[i]] != best[i]) return false;
    for (int64_t j = 0; j < m && options.mode == BoxMode::kIou && !options.anchored(); ++j) {
      if (!(std::abs(row[j] - naive_iou(&a[4 * i], &b[4 * j])) < 1e-6)) return false;
    }
  }
  return true;
}

// Against the greedy loop over the matrix of IoUs.
bool nms_matches() {
  const BoxOptions options{BoxMode::kIou, BoxFormat(pick(0, 4)), false};
  const int64_t n = pick(0, 3) ? pick(1, 40) : pick(250, 300);
  const Dims dims{n, options.numbers()};
  const auto boxes = random_tensor<double>(dims), scores = random_tensor<double>({n});
  const auto categories = random_tensor<int64_t>({n});
  std::vector<double> iou(n * n);
  kernels_for<double>(options).similarity({dims, dims, false, options}, options, boxes.data(),
                                          boxes.data(), iou.data());
  std::vector<int64_t> kept;
  for (int score = 3; score >= -3; --score) {
    for (int64_t i = 0; i < n; ++i) {
      const auto drops = [&](int64_t k) {
        return categories[k] == categories[i] && float(iou[k * n + i]) > 0.2f;
      };
      if (scores[i] == score && std::none_of(kept.begin(), kept.end(), drops)) kept.push_back(i);
    }
  }
  return kept ==
         cpu::nms(options.format, n, boxes.data(), scores.data(), categories.data(), 0.2f, n);
}

bool nchw_matches() {
  const bool is_plain = pick(0, 1);
  const int taps = is_plain ? 1 : pick(1, 3), stride = is_plain ? 1 : pick(1, 3);
  const int pad = is_plain ? 0 : pick(0, 2);
  const ConvOptions options{{stride, stride}, {pad, pad, pad, pad}, {1, 1}};
  const ConvAxis h = make_axis(0, pick(3, 36), taps, options);
  const ConvAxis w = make_axis(1, pick(3, 36), taps, options);
  cpu::TrainedLayer s{pick(1, 3), pick(1, is_plain ? 40 : 4), pick(1, 30), 1, h, w, nullptr, false,
                      {}};
  const auto x = random_tensor<float>({s.batch, s.inputs, h.in, w.in});
  const auto weights = random_tensor<float>({s.outputs, s.inputs, taps, taps});
  const auto dy = random_tensor<float>({s.batch, s.outputs, h.out, w.out});
  std::vector<float> y(dy.size()), dx(x.size()), dweights(weights.size());
  const int64_t pixels = h.out * w.out, depth = s.inputs * taps * taps;
  for (int64_t out = 0; out < int64_t(y.size()); ++out) {
    for (int64_t k = 0; k < depth; ++k) {
      const int64_t row = out % pixels / w.out * stride - pad + k / taps % taps;
      const int64_t column = out % w.out * stride - pad + k % taps;
      if (row < 0 || row >= h.in || column < 0 || column >= w.in) continue;
      const int64_t plane = out / pixels / s.outputs * s.inputs + k / taps / taps;
      const int64_t in = (plane * h.in + row) * w.in + column;
      const int64_t tap = out / pixels % s.outputs * depth + k;
      y[out] += x[in] * weights[tap];
      dx[in] += dy[out] * weights[tap], dweights[tap] += dy[out] * x[in];
    }
  }
  std::vector<float> our_y(y.size(), NAN), our_dx(x.size(), NAN), our_dweights(weights.size(), NAN);
  s.weights = weights.data();
  cpu::nchw_forward(s, x.data(), nullptr, our_y.data());
  cpu::nchw_backward(s, x.data(), dy.data(), {our_dx.data(), our_dweights.data(), nullptr});
  return our_y == y && our_dx == dx && our_dweights == dweights;
}

// Pointwise, depthwise, grouped and dense, behind a clamp. Only Winograd's method rounds.
bool trained_layer_matches(int round) {
  const bool is_stationary = round % 40 == 2, by_winograd = round % 40 == 1 || round % 120 == 2;
  const int kind = by_winograd ? 3 : is_stationary ? 3 * (round % 120 == 42) : pick(0, 3);
  const int taps = by_winograd ? 3 : kind == 0 ? 1 : pick(1, is_stationary ? 2 : 5);
  const int stride = by_winograd || kind == 0 ? 1 : pick(1 + is_stationary, 3),
            pad = kind == 0 ? 0 : pick(0, 2);
  const int dilation = by_winograd ? 1 : pick(1, 2), least = (taps - 1) * dilation + 1;
  const ConvOptions options{{stride, stride}, {pad, pad, pad, pad}, {dilation, dilation}};
  const int tiled = is_stationary ? 9 - 2 * pad : 20;
  const ConvAxis h = make_axis(0, by_winograd ? tiled - 1 : least + pick(0, 4), taps, options);
  const ConvAxis w = make_axis(1, by_winograd ? tiled : least + pick(0, 30), taps, options);
  const int64_t groups = kind == 1 ? pick(2, 35) : kind == 2 ? pick(2, 3) : 1;
  const auto width = [&] {
    if (is_stationary) return by_winograd ? 192 : pick(256, 270);
    return kind == 1 ? 1 : by_winograd ? pick(16, 19) : pick(1, kind ? 6 : 50);
  };
  const int64_t inputs = width(), outputs = width(), batch = pick(2, 3);
  const auto weights = random_tensor<float>({groups * outputs, inputs, taps, taps});
  const cpu::TrainedLayer l{batch,
                            groups * inputs,
                            groups * outputs,
                            groups,
                            h,
                            w,
                            weights.data(),
                            false,
                            {nullptr, {Function::kClamp, 1, 0, -2.5f, 2.5f}}};
  auto x = random_tensor<float>({batch, h.in, w.in, l.inputs}),
       dz = random_tensor<float>({l.pixels(), l.outputs});
  std::vector<float> z(dz.size()), dx(x.size()), dweights(weights.size());
  for (int64_t out = 0; out < int64_t(z.size()); ++out) {
    const int64_t pixel = out / l.outputs, filter = out % l.outputs;
    for (int64_t k = 0; k < l.depth(); ++k) {
      const int64_t row = pixel / w.out % h.out * stride - pad + k / taps % taps * dilation;
      const int64_t column = pixel % w.out * stride - pad + k % taps * dilation;
      if (row < 0 || row >= h.in || column < 0 || column >= w.in) continue;
      const int64_t in = ((pixel / w.out / h.out * h.in + row) * w.in + column) * l.inputs +
                         filter / outputs * inputs + k / l.taps();
      const float a = std::clamp(x[in], -2.5f, 2.5f), weight = weights[filter * l.depth() + k];
      z[out] += a * weight, dweights[filter * l.depth() + k] += a * dz[out];
      if (a == x[in]) dx[in] += dz[out] * weight;
    }
  }
  std::vector<float> our_z(z.size(), NAN), our_dx(x.size(), NAN), our_dweights(weights.size(), NAN);
  cpu::layer_forward(l, {x.data(), l.inputs}, nullptr, {our_z.data(), l.outputs}, nullptr);
  cpu::layer_backward(l, {x.data(), l.inputs}, {{dz.data(), l.outputs}, {}, {}},
                      {{our_dx.data(), l.inputs}, our_dweights.data(), nullptr, nullptr});
  const auto agree = [](const std::vector<float>& a, const std::vector<float>& b) {
    return std::equal(a.begin(), a.end(), b.begin(),
                      [](float u, float v) { return std::abs(u - v) < 0.05f; });
  };
  return agree(our_z, z) && agree(our_dx, dx) && agree(our_dweights, dweights);
}

// One channel, then hardswish.
bool batch_norm_matches() {
  const int batch = pick(2, 4), pixels = pick(4, pick(0, 1) ? 40 : 1200), count = batch * pixels;
  const auto x = random_tensor<float>({count}), dy = random_tensor<float>({count});
  float scale = 2, bias = 0.3f, mean, inverse, running[2] = {}, dscale, dbias;
  float scale_used, bias_used;
  const cpu::BatchNorm norm{batch,
                            1,
                            pixels,
                            &scale,
                            &bias,
                            &mean,
                            &inverse,
                            &scale_used,
                            &bias_used,
                            true,
                            {Function::kHardSwish, 1.f / 6, 0.5f}};
  std::vector<float> y(count), dx(count);
  cpu::batch_norm_forward(norm, {&running[0], &running[1], 0, 1e-5f}, x.data(), y.data());
  cpu::batch_norm_backward(norm, x.data(), dy.data(), {dx.data(), &dscale, &dbias});

  double centre = 0, variance = 0, sum = 0, moment = 0, error = 0;
  for (float value : x) centre += double(value) / count;
  for (float value : x) variance += (value - centre) * (value - centre) / count;
  const double gain = 1 / std::sqrt(variance + 1e-5);
  std::vector<double> du(count);
  for (int i = 0; i < count; ++i) {
    const double n = (x[i] - centre) * gain, u = n * scale + bias;
    const double gate = std::clamp(u / 6 + 0.5, 0.0, 1.0);
    du[i] = dy[i] * (gate + (std::abs(u) < 3 ? u / 6 : 0));
    sum += du[i], moment += du[i] * n, error += std::abs(y[i] - u * gate);
  }
  for (int i = 0; i < count; ++i) {
    const double n = (x[i] - centre) * gain;
    error += std::abs(dx[i] - scale * gain * (du[i] - (sum + n * moment) / count));
  }
  return error + std::abs(dscale - moment) + std::abs(dbias - sum) < 1e-5 * count;
}

}  // namespace

int main() {
  for (const char* isa : {"avx512", "avx2", "baseline"}) {
    if (cpu::best_instruction_set(isa).name != std::string(isa)) continue;
    for (int round = 0; round < 120; ++round) {
      cpu::Context context = context_with(isa, 1 + round % 3);
      context.diagnostics.forced_depthwise_kernel = cpu::DepthwiseKernel(round % 6);
      const cpu::Scope scope(context);
      if (!convolution_matches<float>(random_convolution()) ||
          !convolution_matches<float>(random_3x3_convolution()) ||
          !convolution_matches<float>(random_tall_convolution()) ||
          !convolution_matches<float>(random_flat_convolution()) ||
          !convolution_matches<double>(random_convolution())) {
        std::printf("%s: convolution %d is wrong\n", isa, round);
        return 1;
      }
      if (round % 2 == 1 &&
          !(nchw_matches() && batch_norm_matches() && trained_layer_matches(round))) {
        std::printf("%s: training kernels %d are wrong\n", isa, round);
        return 1;
      }
      if (round % 2 == 0 &&
          (!boxes_match<float>(isa) || !boxes_match<double>(isa) || !nms_matches())) {
        std::printf("%s: boxes %d are wrong\n", isa, round);
        return 1;
      }
    }
    std::printf("%s ok\n", isa);
  }
}
