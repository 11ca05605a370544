#include "cpu/training/nchw_gemm.h"

#include <cassert>

#include "cpu/dense/gemm.h"
#include "cpu/elementwise/elementwise.h"
#include "cpu/norm/rows.h"
#include "cpu/training/im2col.h"
#include "cpu/training/work_items.h"

namespace paddle_ext::cpu {
namespace {

// Sized so that a packed block stays in L2. With few channels a block takes more pixels, since
// memory delivers long rows faster than short ones.
int64_t pixels_a_block(int64_t rows) { return std::clamp<int64_t>((32 << 10) / rows, 208, 2048); }

// to = left * from + bias, for every block. `bias` has a number for each row, or is null.
void multiply_blocks(int64_t batch, Matrix left, const float* bias, const Im2col& from,
                     const Im2col& to) {
  const PixelBlocks blocks(batch, to.pixels(), pixels_a_block(from.rows()));
  const double per_pixel = double(from.rows()) * to.rows();
  const int64_t together =
      to.is_plain() ? 1 : blocks.per_group();  // overlapping windows: one thread
  const auto run = [&](int64_t begin, int64_t end) {
    for (int64_t index = begin * together; index < end * together; ++index) {
      const PixelBlock block = blocks[index];
      poll_interrupt(per_pixel * block.size());
      const Scratch<float> room(std::max(from.rows(), to.rows()) * block.size());
      ScratchMatrix right(from.rows(), block.size());
      right.pack(from.read(block, {0, from.rows()}, room.data()), nullptr);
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
void accumulate(const Im2col& left, const PixelBlock& block, const PackedMatrix& right,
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

// out = left * right', summed over all pixels. Threads share out strips of columns. A small result
// has too few strips, so its pixels are also split into partial gradients, added in order.
void sum_products(int64_t batch, const Im2col& left, const Im2col& right, float* out) {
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
        for (int64_t item = begin; item < end; ++item) {
          const Range indices = share({0, blocks.count()}, item / strips, parts);
          const Range columns{item % strips * kColumns,
                              std::min((item % strips + 1) * kColumns, width)};
          const Matrix total = total_of(item / strips).from(0, columns.begin);
          for (int64_t index = indices.begin; index < indices.end; ++index) {
            const PixelBlock block = blocks[index];
            poll_interrupt(double(left.rows()) * columns.size() * block.size());
            const Scratch<float> room(columns.size() * block.size());
            ScratchMatrix packed(block.size(), columns.size());
            packed.pack(right.read(block, columns, room.data()).transposed(), nullptr);
            accumulate(left, block, packed, {total, index == indices.begin ? Matrix{} : total, {}});
          }
        }
      });
  for (int64_t part = 1; part < parts; ++part) {
    combine(Operator::kAdd, total_of(0), total_of(part), total_of(0), {left.rows(), width});
  }
}

void input_gradient(const TrainedLayer& l, const float* dy, float* dx) {
  const Im2col input = Im2col::of_input(l, dx);
  const Extent extent{input.rows(), l.outputs};
  const Scratch<float> room(extent.rows * extent.columns);
  const Matrix transposed{room.data(), extent.columns};
  copy(weight_matrix(l), transposed, extent);
  if (!input.is_plain()) std::fill_n(dx, l.batch * input.image_step(), 0.f);
  multiply_blocks(l.batch, transposed, nullptr, Im2col::of_output(l, dy), input);
}

void weight_gradient(const TrainedLayer& l, const float* x, const float* dy, float* dweights) {
  const Im2col input = Im2col::of_input(l, x), output = Im2col::of_output(l, dy);
  if (!input.is_plain() || input.rows() <= output.rows()) {
    return sum_products(l.batch, output, input, dweights);
  }
  // Packing transposes the right matrix, so that is the smaller one.
  const Scratch<float> transposed(input.rows() * output.rows());
  sum_products(l.batch, input, output, transposed.data());
  copy({transposed.data(), 1, output.rows()}, {dweights, input.rows()},
       {output.rows(), input.rows()});
}

void bias_gradient(const TrainedLayer& l, const float* dy, float* dbias) {
  const int64_t pixels = l.height.out * l.width.out, planes = l.batch * l.outputs;
  const Scratch<float> sums(planes);
  parallel_for(planes, double(planes) * pixels, [&](int64_t begin, int64_t end) {
    reduce_rows(Reduction::kSum, {const_cast<float*>(dy) + begin * pixels, pixels}, &sums[begin],
                {end - begin, pixels});
  });
  reduce_columns(Reduction::kSum, {sums.data(), l.outputs}, dbias, {l.batch, l.outputs});
}

}  // namespace

void nchw_gemm_forward(const TrainedLayer& l, const float* x, const float* bias, float* y) {
  multiply_blocks(l.batch, weight_matrix(l).transposed(), bias, Im2col::of_input(l, x),
                  Im2col::of_output(l, y));
}

void nchw_gemm_backward(const TrainedLayer& l, const float* x, const float* dy,
                        const NchwGradients& to) {
  if (to.dweights) weight_gradient(l, x, dy, to.dweights);
  if (to.dx) input_gradient(l, dy, to.dx);
  if (to.dbias) bias_gradient(l, dy, to.dbias);
}

}  // namespace paddle_ext::cpu
