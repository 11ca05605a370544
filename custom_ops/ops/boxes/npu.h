// iou and iof of corner boxes through aclnn. Everything else goes through Paddle's ops.
#pragma once

#include "npu/chip.h"
#include "ops/boxes/composed.h"
#include "ops/paddle/npu_device.h"

namespace paddle_ext::ops::box_npu {

using box_composed::Array;

// aclnnIou's own result for [batches, boxes, 4] sets; undefined when it declines.
inline Tensor unguarded_ratios(const BoxCall& call, const Tensor& first, const Tensor& second) {
  const NpuDevice device(first.place());
  const bool aligned = call.shape.aligned;
  // CANN's iof divides by the second set's area, and ours by the first's.
  const bool swapped = call.options.mode == BoxMode::kIof;
  const Tensor &rows = swapped ? second : first, &columns = swapped ? first : second;
  const int64_t batches = rows.dims()[0], n = rows.dims()[1], m = columns.dims()[1];
  const Tensor out = api::empty({batches, n, aligned ? 1 : m}, DataType::FLOAT32, first.place());

  const int64_t calls = aligned ? 1 : batches;
  for (int64_t index = 0; index < calls; ++index) {
    const auto part = [&](const Tensor& whole) {
      const int64_t count = whole.numel() / calls, width = whole.dims()[2];
      return npu::View{whole.data<float>() + index * count,
                       {count / width, width},
                       npu::acl::DataType::kFloat32};
    };
    if (!npu::iou(device.queue(), part(rows), part(columns), swapped, call.options.pixel_offset,
                  aligned, part(out))) {
      return {};
    }
  }
  return swapped && !aligned ? api::transpose(out, {0, 2, 1}) : out;
}

inline Tensor similarity(const BoxCall& call) {
  using namespace box_composed;
  const BoxShape& shape = call.shape;
  // Turning a centre or a size into corners would cost small boxes their accuracy.
  const bool is_expressible = is_plain_ratio(call.options.mode) &&
                              call.options.format == BoxFormat::kXyxy &&
                              call.boxes1.dtype() == DataType::FLOAT32;
  if (!is_expressible || !npu::Chip::current().has_iou()) return box_composed::similarity(call);

  const Tensor first = batched(shape, shape.first, call.boxes1),
               second = batched(shape, shape.second, call.boxes2);
  const Array ratios{unguarded_ratios(call, first, second)};
  if (!ratios.tensor.defined()) return box_composed::similarity(call);

  // Overwrites the pairs that hold an empty box with 0, and those that hold a NaN with NaN.
  const Box<Array> a = make_box(coordinates_of(first, 1), call.options);
  const Box<Array> b = make_box(coordinates_of(second, shape.aligned ? 1 : 2), call.options);
  const Array zero = constant(ratios, 0);
  const auto is_solid = [&](const Box<Array>& box) {
    return (zero < box.x.size * box.y.size + box.poison).tensor;
  };
  const Array trusted{api::logical_and(is_solid(a), is_solid(b))};
  return api::reshape(choose(trusted, ratios, a.poison + b.poison).tensor, shape.output_dims());
}

inline constexpr BoxBackend kBackend{similarity, box_composed::match, box_composed::gradient};

}  // namespace paddle_ext::ops::box_npu
