#include "cpu/dense/planar.h"

#include <cassert>

#include "cpu/dense/matrix.h"
#include "cpu/dense/planar_blocks.h"
#include "cpu/elementwise/elementwise.h"
#include "cpu/norm/rows.h"
#include "cpu/training/exact_zeros.h"

namespace paddle_ext::cpu {
namespace {

// A packed block stays in the second-level cache. Its rows are long where they are few, since
// memory delivers short rows slowly.
int64_t pixels_a_block(int64_t rows) { return std::clamp<int64_t>((32 << 10) / rows, 208, 2048); }

// A right matrix that is packed in scratch.
class Packed {
 public:
  Packed(Matrix source, Extent extent)
      : memory_(PackedMatrix::room_for(extent.rows, extent.columns)),
        matrix_(extent.rows, extent.columns, {}, memory_.data()) {
    matrix_.pack(source, nullptr);
  }
  const PackedMatrix& matrix() const { return matrix_; }

 private:
  Scratch<char> memory_;
  PackedMatrix matrix_;
};

// to = left * from + bias, for every block. `bias` has a number for each row, or is null.
void multiply_blocks(int64_t batch, Matrix left, const float* bias, const Windows& from,
                     const Windows& to) {
  const PixelBlocks blocks(batch, to.pixels(), pixels_a_block(from.rows()));
  const double per_pixel = double(from.rows()) * to.rows();
  const int64_t together = to.is_plain() ? 1 : blocks.per_group();  // these add to the same places
  const auto run = [&](int64_t begin, int64_t end) {
    for (int64_t index = begin * together; index < end * together; ++index) {
      const PixelBlock block = blocks[index];
      poll_interrupt(per_pixel * block.size());
      const Scratch<float> room(std::max(from.rows(), to.rows()) * block.size());
      const Packed packed(from.read(block, {0, from.rows()}, room.data()),
                          {from.rows(), block.size()});
      const PackedMatrix& right = packed.matrix();
      const Matrix out = to.holds(block) ? to.in_place(block) : Matrix{room.data(), block.size()};
      multiply(left, to.rows(), right, right.all_panels(), {out, {}, {}});
      if (bias)
        combine(Operator::kAdd, out, {const_cast<float*>(bias), 1, 0}, out,
                {to.rows(), block.size()});
      if (!to.holds(block)) to.write(block, out);
    }
  };
  parallel_for(blocks.count() / together, per_pixel * batch * to.pixels(), run);
}

// out (+)= left's block * right. The images of a block are the segments of left's rows.
void accumulate(const Windows& left, const PixelBlock& block, const PackedMatrix& right,
                const Result& result) {
  const Scratch<int64_t> images(block.images.size());
  for (int64_t i = 0; i < block.images.size(); ++i) images[i] = i * left.image_step();
  const Matrix first = left.in_place(block);
  const float* rows[PackedMatrix::kMostBlockRows];
  for_each_block({0, left.rows()}, right.block_rows(), [&](Range some) {
    for (int64_t i = 0; i < some.size(); ++i) rows[i] = first.row(some.begin + i);
    multiply({rows, some.size(), images.data(), block.images.size(), block.pixels.size()}, right,
             right.all_panels(), result.from(some.begin, 0));
  });
}

// out = left * right', over all pixels. Threads share out the columns. A small result has too few,
// so its blocks are summed in several parts, which are then added in order.
void sum_products(int64_t batch, const Windows& left, const Windows& right, float* out) {
  assert(left.is_plain());
  constexpr int64_t kColumns = 128, kMostParts = 16, kFloatsInParts = 256 << 10;
  const int64_t width = right.rows(), size = left.rows() * width;
  const PixelBlocks blocks(batch, left.pixels(), pixels_a_block(std::min(width, kColumns)));
  const int64_t parts =
      std::clamp<int64_t>(kFloatsInParts / size, 1, std::min(kMostParts, blocks.count()));
  const int64_t strips = ceil_div(width, kColumns);
  const Scratch<float> later_parts((parts - 1) * size);
  const auto total_of = [&](int64_t part) {
    return Matrix{part == 0 ? out : later_parts.data() + (part - 1) * size, width};
  };

  parallel_for(
      parts * strips, double(size) * batch * left.pixels(), [&](int64_t begin, int64_t end) {
        for (int64_t unit = begin; unit < end; ++unit) {
          const Range indices = share({0, blocks.count()}, unit / strips, parts);
          const Range columns{unit % strips * kColumns,
                              std::min((unit % strips + 1) * kColumns, width)};
          const Matrix total = total_of(unit / strips).from(0, columns.begin);
          for (int64_t index = indices.begin; index < indices.end; ++index) {
            const PixelBlock block = blocks[index];
            poll_interrupt(double(left.rows()) * columns.size() * block.size());
            const Scratch<float> room(columns.size() * block.size());
            const Matrix rows = right.read(block, columns, room.data());
            const Packed packed({rows.data, 1, rows.row_step}, {block.size(), columns.size()});
            accumulate(left, block, packed.matrix(),
                       {total, index == indices.begin ? Matrix{} : total, {}});
          }
        }
      });
  for (int64_t part = 1; part < parts; ++part) {
    combine(Operator::kAdd, total_of(0), total_of(part), total_of(0), {left.rows(), width});
  }
}

void input_gradient(const PlanarShape& shape, const float* weights, const float* dy, float* dx) {
  const Windows input = Windows::of_input(shape, dx);
  const Extent extent{input.rows(), shape.outputs};
  const Scratch<float> room(extent.rows * extent.columns);
  const Matrix transposed{room.data(), extent.columns};
  copy({const_cast<float*>(weights), 1, input.rows()}, transposed, extent);
  if (!input.is_plain()) std::fill_n(dx, shape.batch * input.image_step(), 0.f);
  multiply_blocks(shape.batch, transposed, nullptr, Windows::of_output(shape, dy), input);
}

void weight_gradient(const PlanarShape& shape, const float* x, const float* dy, float* dweights) {
  const Windows input = Windows::of_input(shape, x), output = Windows::of_output(shape, dy);
  if (!input.is_plain() || input.rows() <= output.rows()) {
    return sum_products(shape.batch, output, input, dweights);
  }
  // Packing transposes the right matrix, so that is the smaller one.
  const Scratch<float> transposed(input.rows() * output.rows());
  sum_products(shape.batch, input, output, transposed.data());
  copy({transposed.data(), 1, output.rows()}, {dweights, input.rows()},
       {output.rows(), input.rows()});
}

void bias_gradient(const PlanarShape& shape, const float* dy, float* dbias) {
  const int64_t pixels = shape.height.out * shape.width.out, planes = shape.batch * shape.outputs;
  const Scratch<float> sums(planes);
  parallel_for(planes, double(planes) * pixels, [&](int64_t begin, int64_t end) {
    reduce_rows(Reduction::kSum, {const_cast<float*>(dy) + begin * pixels, pixels}, &sums[begin],
                {end - begin, pixels});
  });
  reduce_columns(Reduction::kSum, {sums.data(), shape.outputs}, dbias,
                 {shape.batch, shape.outputs});
}

bool suits_planes(const PlanarShape& shape) {
  constexpr int64_t kMostStemInputs = 4;
  return shape.groups == 1 &&
         (shape.height.taps * shape.width.taps == 1 || shape.inputs <= kMostStemInputs);
}

// A batch with its channels last, in scratch.
class Interleaved {
 public:
  Interleaved(int64_t batch, int64_t channels, int64_t pixels)
      : batch_(batch),
        extent_{pixels, channels},
        step_(pixel_step_for(channels)),
        room_(batch * pixels * step_) {}

  Matrix rows() const { return {room_.data(), step_}; }
  Matrix read(const float* planes) const {
    each_image(const_cast<float*>(planes),
               [&](float* image, Matrix own) { copy({image, 1, extent_.rows}, own, extent_); });
    return rows();
  }
  void write(float* planes) const {
    each_image(planes, [&](float* image, Matrix own) {
      copy(own.transposed(), {image, extent_.rows}, {extent_.columns, extent_.rows});
    });
  }

 private:
  void each_image(float* planes, Callback<void(float*, Matrix)> body) const {
    const int64_t size = extent_.rows * extent_.columns;
    parallel_for(batch_, 4.0 * batch_ * size, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        body(planes + i * size, rows().from(i * extent_.rows, 0));
    });
  }

  int64_t batch_;
  Extent extent_;
  int64_t step_;
  Scratch<float> room_;
};

TrainedLayer as_layer(const PlanarShape& s, const float* weights) {
  return {s.batch, s.inputs, s.outputs, s.groups, s.height, s.width, weights, false, {}};
}

}  // namespace

void planar_forward(const PlanarShape& s, const float* x, const float* weights, const float* bias,
                    float* y) {
  if (suits_planes(s)) {
    const Windows input = Windows::of_input(s, x);
    return multiply_blocks(s.batch, {const_cast<float*>(weights), input.rows()}, bias, input,
                           Windows::of_output(s, y));
  }
  const Interleaved in(s.batch, s.inputs, s.height.in * s.width.in),
      out(s.batch, s.outputs, s.height.out * s.width.out);
  layer_forward(as_layer(s, weights), in.read(x), bias, out.rows(), nullptr);
  out.write(y);
}

void planar_backward(const PlanarShape& s, const float* x, const float* weights, const float* dy,
                     const PlanarGradients& to) {
  if (suits_planes(s)) {
    if (to.dweights) weight_gradient(s, x, dy, to.dweights);
    if (to.dx) input_gradient(s, weights, dy, to.dx);
    if (to.dbias) bias_gradient(s, dy, to.dbias);
    return;
  }
  // dx takes the place of x, each of whose rows is read before it is written.
  const Interleaved in(s.batch, s.inputs, s.height.in * s.width.in),
      out(s.batch, s.outputs, s.height.out * s.width.out);
  const TrainedLayer layer = as_layer(s, weights);
  const bool reads_x = to.dweights || may_use_tiles_backward(layer);
  layer_backward(layer, reads_x ? in.read(x) : Matrix{}, {out.read(dy), {}, {}},
                 {to.dx ? in.rows() : Matrix{}, to.dweights, to.dbias, nullptr});
  if (to.dx) in.write(to.dx);
}

}  // namespace paddle_ext::cpu
