#include "cpu/training/nchw_gemm.h"

#include <cassert>

#include "cpu/dense/gemm.h"
#include "cpu/elementwise/elementwise.h"
#include "cpu/norm/rows.h"
#include "cpu/training/im2col.h"
#include "cpu/training/work_items.h"

namespace paddle_ext::cpu {
namespace {

// out = left * from + bias, with a column for each pixel.
struct ThinProduct {
  Matrix left, from, out;
  const float* bias;
  int64_t rows, depth, pixels;
  Matrix next_from, next_out;  // of the product after it, to prefetch
};

// totals(i, j) += the dot product of row i of `tall` and row j of `wide`, which has fewer.
struct PlaneDots {
  Matrix tall, wide, totals;
  Extent extent;
  int64_t pixels;
  Matrix next_tall, next_wide;
};

// The most weights of a layer that takes those two.
constexpr int64_t kMostThinWeights = 64 << 10;

}  // namespace
}  // namespace paddle_ext::cpu

#define PADDLE_EXT_SIMD_SOURCE "cpu/training/nchw_gemm_simd.h"
#include "cpu/simd/for_each_isa.h"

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
  constexpr int64_t kWidestPanel = 48;
  const bool is_thin = per_pixel <= kMostThinWeights;
  const int64_t together =
      to.is_plain() ? 1 : blocks.per_group();  // overlapping windows: one thread
  const auto run = [&](int64_t begin, int64_t end) {
    for (int64_t index = begin * together; index < end * together; ++index) {
      const PixelBlock block = blocks[index];
      poll_interrupt(per_pixel * block.size());
      const Scratch<float> room(std::max(from.rows(), to.rows()) * block.size());
      const Matrix out = to.holds(block) ? to.in_place(block) : Matrix{room.data(), block.size()};
      if (is_thin && block.size() >= kWidestPanel) {
        const Scratch<float> windows(from.holds(block) ? 0 : from.rows() * block.size());
        const PixelBlock next = blocks[std::min(index + 1, blocks.count() - 1)];
        const Matrix right = from.holds(block) ? from.in_place(block)
                                               : from.read(block, {0, from.rows()}, windows.data());
        PADDLE_EXT_FOR_ACTIVE_ISA(multiply_thin)({left, right, out, bias, to.rows(), from.rows(),
                                                  block.size(),
                                                  from.holds(block) ? from.in_place(next) : right,
                                                  to.holds(block) ? to.in_place(next) : out});
      } else {
        ScratchMatrix right(from.rows(), block.size());
        right.pack(from.read(block, {0, from.rows()}, room.data()), nullptr);
        multiply(left, to.rows(), right, right.all_panels(), {out, {}, {}});
        if (bias)
          combine(Operator::kAdd, out, {const_cast<float*>(bias), 1, 0}, out,
                  {to.rows(), block.size()});
      }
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

// The same for large planes, with nothing packed. At most one of the two is not plain.
void sum_dots(int64_t batch, const Im2col& tall, const Im2col& wide, Matrix out) {
  constexpr int64_t kMostParts = 16, kPixels = 800;
  const Extent extent{tall.rows(), wide.rows()};
  const int64_t size = extent.rows * extent.columns;
  const PixelBlocks blocks(batch, tall.pixels(), kPixels);
  const int64_t parts = std::min(kMostParts, blocks.count());
  const Scratch<float> totals(parts * size);
  std::fill_n(totals.data(), parts * size, 0.f);
  parallel_for(parts, double(size) * batch * tall.pixels(), [&](int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; ++part) {
      const Range indices = share({0, blocks.count()}, part, parts);
      for (int64_t index = indices.begin; index < indices.end; ++index) {
        const PixelBlock block = blocks[index],
                         next = blocks[std::min(index + 1, blocks.count() - 1)];
        poll_interrupt(double(size) * block.size());
        const Scratch<float> room(std::max(extent.rows, extent.columns) * block.size());
        const auto rows_of = [&](const Im2col& side, const PixelBlock& some, Matrix otherwise) {
          return side.holds(some) ? side.in_place(some)
                 : otherwise.data ? otherwise
                                  : side.read(some, {0, side.rows()}, room.data());
        };
        const Matrix down = rows_of(tall, block, {}), across = rows_of(wide, block, {});
        PADDLE_EXT_FOR_ACTIVE_ISA(add_plane_dots)({down,
                                                   across,
                                                   {&totals[part * size], extent.columns},
                                                   extent,
                                                   block.size(),
                                                   rows_of(tall, next, down),
                                                   rows_of(wide, next, across)});
      }
    }
  });
  for (int64_t i = 0; i < size; ++i) {
    float total = 0;
    for (int64_t part = 0; part < parts; ++part) total += totals[part * size + i];
    out.at(i / extent.columns, i % extent.columns) = total;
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
  constexpr int64_t kLeastDottedPixels = 512;
  if (output.pixels() >= kLeastDottedPixels &&
      input.rows() * output.rows() <= kMostThinWeights / 4) {
    return input.rows() <= output.rows()
               ? sum_dots(l.batch, output, input, {dweights, input.rows()})
               : sum_dots(l.batch, input, output, {dweights, 1, input.rows()});
  }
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
