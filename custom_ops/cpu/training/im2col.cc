#include "cpu/training/im2col.h"

#include "cpu/elementwise/elementwise.h"

namespace paddle_ext::cpu {

PixelBlocks::PixelBlocks(int64_t batch, int64_t pixels, int64_t target)
    : batch_(batch), pixels_(pixels) {
  // Joining images costs a copy, which pays only while one image would leave many lanes empty.
  constexpr int64_t kSmallImage = 128, kWholeTiles = 48;
  const int64_t joined = pixels < kSmallImage ? std::max<int64_t>(target / pixels, 1) : 1;
  images_a_block_ = ceil_div(batch, ceil_div(batch, joined));
  pixels_a_block_ = round_up(ceil_div(pixels, ceil_div(pixels, target)), kWholeTiles);
}

PixelBlock PixelBlocks::operator[](int64_t index) const {
  const int64_t image = index / per_group() * images_a_block_;
  const int64_t pixel = index % per_group() * pixels_a_block_;
  return {{image, std::min(image + images_a_block_, batch_)},
          {pixel, std::min(pixel + pixels_a_block_, pixels_)}};
}

Im2col Im2col::of_input(const TrainedLayer& l, const float* x) {
  return {x, l.inputs, l.height, l.width};
}

Im2col Im2col::of_output(const TrainedLayer& l, const float* y) {
  const auto plain = [](int64_t size) { return ConvAxis{size, 1, 1, 1, 0, 0, size}; };
  return {y, l.outputs, plain(l.height.out), plain(l.width.out)};
}

bool Im2col::is_plain() const {
  const auto plain = [](const ConvAxis& a) {
    return a.taps == 1 && a.stride == 1 && a.in == a.out;
  };
  return plain(height_) && plain(width_);
}

Matrix Im2col::in_place(const PixelBlock& block) const {
  return {data_ + block.images.begin * image_step() + block.pixels.begin, pixels()};
}

// Calls body(in the matrix, in the tensor, count) for each stretch of one row that misses the
// padding. Its numbers adjoin in the matrix, and are a stride apart in the tensor.
template <class Body>
void Im2col::for_each_run(const PixelBlock& block, Range rows, Matrix matrix,
                          const Body& body) const {
  const ConvAxis &h = height_, &w = width_;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const int64_t top = row / w.taps % h.taps * h.dilation - h.pad_before;
    const int64_t left = row % w.taps * w.dilation - w.pad_before;
    const Range live = inside(left, w.stride, w.out, {0, w.in});
    float* next = matrix.row(row - rows.begin);
    for (int64_t image = block.images.begin; image < block.images.end; ++image) {
      float* const plane = data_ + image * image_step() + row / (h.taps * w.taps) * h.in * w.in;
      for_each_group(block.pixels, w.out, [&](int64_t line, Range columns) {
        const int64_t y = top + line * h.stride, first = std::max(columns.begin, live.begin);
        const int64_t count = std::min(columns.end, live.end) - first;
        if (y >= 0 && y < h.in && count > 0) {
          body(next + first - columns.begin, plane + y * w.in + left + first * w.stride, count);
        }
        next += columns.size();
      });
    }
  }
}

Matrix Im2col::read(const PixelBlock& block, Range rows, float* room) const {
  const Matrix first = in_place(block);
  if (holds(block)) {
    // Packing goes down the columns, an order in which memory is slow.
    constexpr int64_t kLineFloats = 16;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (int64_t i = 0; i < block.size(); i += kLineFloats) {
        __builtin_prefetch(first.row(row) + i, 0, 2);
      }
    }
    return first.from(rows.begin, 0);
  }
  const Matrix to{room, block.size()};
  if (is_plain()) {
    for (int64_t i = 0; i < block.images.size(); ++i) {
      copy(first.from(rows.begin, i * image_step()), to.from(0, i * pixels()),
           {rows.size(), pixels()});
    }
    return to;
  }
  std::fill_n(to.data, rows.size() * block.size(), 0.f);
  const int64_t stride = width_.stride;
  for_each_run(block, rows, to, [=](float* __restrict run, const float* from, int64_t count) {
    if (stride == 2) {  // a stem's, and as a constant the compiler vectorises it
      for (int64_t i = 0; i < count; ++i) run[i] = from[2 * i];
    } else {
      for (int64_t i = 0; i < count; ++i) run[i] = from[stride * i];
    }
  });
  return to;
}

void Im2col::write(const PixelBlock& block, Matrix from) const {
  if (is_plain()) {
    for (int64_t i = 0; i < block.images.size(); ++i) {
      copy(from.from(0, i * pixels()), in_place(block).from(0, i * image_step()),
           {rows(), block.pixels.size()});
    }
    return;
  }
  const int64_t stride = width_.stride;
  for_each_run(block, {0, rows()}, from, [=](const float* run, float* to, int64_t count) {
    for (int64_t i = 0; i < count; ++i) to[stride * i] += run[i];
  });
}

}  // namespace paddle_ext::cpu
