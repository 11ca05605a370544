// GEMMs: by a constant matrix, and of two batches of matrices.
#pragma once

#include "cpu/dense/gemm.h"
#include "network/model.h"
#include "network/ops/rules.h"

namespace paddle_ext::network::products {

namespace linear {

inline std::shared_ptr<const void> pack_as(const Node& node, Packing& packing,
                                           const cpu::Rounding& rounding) {
  const Constant &weight = packing.constant(node.inputs[1]),
                 &bias = packing.constant(node.inputs[2]);
  const Dims& dims = weight.dims;
  require(dims.size() == 2 && count_elements(dims) > 0 && bias.dims == Dims{dims[1]},
          "the stored graph is damaged: a linear has weights of shape ", dims,
          " and a bias of shape ", bias.dims);
  packing.spend(dims[0], dims[1]);
  const auto matrix = std::make_shared<cpu::PackedMatrix>(dims[0], dims[1], rounding.narrowest);
  matrix->pack({const_cast<float*>(weight.data), dims[1]}, bias.data, rounding.gains,
               rounding.means);
  return matrix;
}

inline std::shared_ptr<const void> pack(const Node& node, Packing& packing) {
  const Dims& dims = packing.constant(node.inputs[1]).dims;
  return pack_as(node, packing, packing.rounding(node, dims.empty() ? 0 : dims[0]));
}

inline Shapes shape(const Site& at) {
  Dims dims = at.input(0);
  check_rows(dims, at.input(1)[0]);
  dims.back() = at.input(1)[1];
  return dims;
}

inline Views plan(const Site& at, Layout& layout) {
  const cpu::PackedMatrix& matrix = at.node.packed_as<cpu::PackedMatrix>();
  const View x = layout.as_rows(layout.input(0));
  const View addend =
      at.node.has_addend ? layout.as_rows(layout.input(at.node.inputs.size() - 1)) : View{};
  const View out = layout.plain_result();
  const Step step = [x, addend, y = *out.as_rows(), function = at.node.function,
                     &matrix](const Buffers& buffers) {
    const cpu::Result result{y.matrix(buffers),
                             addend.exists() ? addend.matrix(buffers) : cpu::Matrix{}, function};
    // Threads share out whichever matrix is larger, and each reads all of the other.
    const Range rows{0, x.dims[0]}, panels = matrix.all_panels();
    const bool by_panels = matrix.columns() > rows.size();
    in_parallel((by_panels ? panels : rows).size(),
                (rows.size() + kMove) * matrix.depth() * matrix.columns(), [&](Range part) {
                  const Range own = by_panels ? rows : part;
                  cpu::multiply(x.matrix(buffers).from(own.begin, 0), own.size(), matrix,
                                by_panels ? part : panels, result.from(own.begin, 0));
                });
  };
  layout.add_step(step, {out, x, addend}, double(out.count()) * matrix.depth()).bytes +=
      matrix.bytes();
  return out;
}

}  // namespace linear

namespace matmul {

inline Dims product_dims(const Dims& a, const Dims& b) {
  require(a.size() >= 2 && b.size() >= 2 && a.back() == b.end()[-2], "matrices of shapes ", a,
          " and ", b, " cannot be multiplied");
  return broadcast({a.begin(), a.end() - 2}, {b.begin(), b.end() - 2}) +
         Dims{a.end()[-2], b.back()};
}

inline Shapes shape(const Site& at) { return product_dims(at.input(0), at.input(1)); }

// Matrix `index` of a batch of them.
inline cpu::Matrix matrix_in(const View& view, const Buffers& buffers, int64_t index) {
  float* data = view.data(buffers);
  for (size_t axis = view.dims.size() - 2; axis-- > 0; index /= view.dims[axis]) {
    data += index % view.dims[axis] * view.steps[axis];
  }
  return {data, view.steps.end()[-2], view.dims.back() > 1 ? view.steps.back() : 1};
}

// The batch axes are broadcast, and the columns of `a` and `out` lie side by side.
inline Step step(const View& a, const View& b, const Function& function, cpu::Precision narrowest,
                 const View& out) {
  narrowest = cpu::narrowest_between(a.dims.end()[-2], a.dims.back(), narrowest);
  return [=](const Buffers& buffers) {
    const int64_t rows = a.dims.end()[-2], depth = a.dims.back(), columns = b.dims.back();
    in_parallel(out.count() / columns, double(out.count()) * depth, [&](Range items) {
      cpu::ScratchMatrix right(depth, columns, narrowest);
      for_each_group(items, rows, [&](int64_t index, Range own) {
        right.pack(matrix_in(b, buffers, index), nullptr);
        cpu::multiply(matrix_in(a, buffers, index).from(own.begin, 0), own.size(), right,
                      right.all_panels(),
                      {matrix_in(out, buffers, index).from(own.begin, 0), {}, function});
      });
    });
  };
}

inline Views plan(const Site& at, Layout& layout) {
  View a = layout.input(0);
  const View &b = layout.input(1), out = layout.plain_result();
  if (a.dims.back() == 0) {
    layout.add_fill(0, out);
    layout.add_step(map_step(at.node.function, out, out), {out});
    return out;
  }
  if (a.dims.back() > 1 && a.steps.back() != 1) a = layout.copied(a, plain_order(a.dims.size()));
  const auto batched = [&](const View& v) {
    return v.broadcast(Dims(out.dims.begin(), out.dims.end() - 2) +
                       Dims(v.dims.end() - 2, v.dims.end()));
  };
  layout.add_step(step(batched(a), batched(b), at.node.function,
                       cpu::Precision(at.node.integer("precision")), out),
                  {out, a, b}, double(out.count()) * a.dims.back());
  return out;
}

}  // namespace matmul

inline constexpr Op kOps[] = {
    Op{"linear", "tccc*>t", "precision?float32|int16|int8", linear::shape, linear::plan,
       linear::pack, Op::kEndsInFunction}
        .with(&Op::takes_addend, always),
    {"matmul", "tt>t", "precision?float32|int16", matmul::shape, matmul::plan, nullptr,
     Op::kEndsInFunction},
};

}  // namespace paddle_ext::network::products
