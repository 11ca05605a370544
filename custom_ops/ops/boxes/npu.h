// iou and iof of corner boxes through aclnn. Everything else goes through Paddle's ops.
#pragma once

#include "npu/chip.h"
#include "ops/boxes/composed.h"
#include "ops/paddle/npu_device.h"

namespace paddle_ext::ops::box_npu {

using box_composed::Array;

inline Tensor padded_to(const Tensor& boxes, int64_t count) {
  const int missing = count - boxes.dims()[1];
  return missing == 0 ? boxes : api::pad(boxes, {0, 0, 0, missing, 0, 0}, 0);
}

// aclnnIou's own result for [batches, boxes, 4] sets; undefined when it declines.
inline Tensor unguarded_ratios(const npu::Queue& queue, const BoxCall& call, const Tensor& first,
                               const Tensor& second) {
  const bool aligned = call.shape.aligned;
  // CANN's iof divides by the second set's area, and ours by the first's.
  const bool swapped = call.options.mode == BoxMode::kIof;
  // Aligned pairs need no call for each batch entry.
  const auto by_call = [&](const Tensor& set) {
    return aligned ? api::reshape(set, {1, -1, 4}) : set;
  };
  Tensor rows = by_call(swapped ? second : first), columns = by_call(swapped ? first : second);
  const int64_t calls = rows.dims()[0], m = columns.dims()[1], padded = npu::safe_iou_count(m);
  columns = padded_to(columns, padded);
  if (aligned) rows = padded_to(rows, padded);
  const Tensor out =
      api::empty({calls, rows.dims()[1], aligned ? 1 : padded}, DataType::FLOAT32, first.place());

  for (int64_t index = 0; index < calls; ++index) {
    const auto part = [&](const Tensor& whole) {
      const int64_t count = whole.dims()[1], width = whole.dims()[2];
      return npu::View{whole.data<float>() + index * count * width,
                       {count, width},
                       npu::acl::DataType::kFloat32};
    };
    if (!npu::iou(queue, part(rows), part(columns), swapped, call.options.pixel_offset, aligned,
                  part(out))) {
      return {};
    }
  }
  const Tensor ratios = box_composed::rows_of(out, aligned ? 1 : 2, 0, m);
  if (aligned) return api::reshape(ratios, {first.dims()[0], -1, 1});
  return swapped ? api::transpose(ratios, {0, 2, 1}) : ratios;
}

inline Tensor similarity(const BoxCall& call) {
  using namespace box_composed;
  const NpuDevice device(call.boxes1.place());
  const BoxShape& shape = call.shape;
  // Turning a centre or a size into corners would cost small boxes their accuracy.
  const bool is_expressible = is_plain_ratio(call.options.mode) &&
                              call.options.format == BoxFormat::kXyxy &&
                              call.boxes1.dtype() == DataType::FLOAT32;
  if (!is_expressible || !npu::Chip::current().has_iou()) return box_composed::similarity(call);

  const Tensor first = batched(shape, shape.first, call.boxes1),
               second = batched(shape, shape.second, call.boxes2);
  const Array ratios{unguarded_ratios(device.queue(), call, first, second)};
  if (!ratios.tensor.defined()) return box_composed::similarity(call);

  // Overwrites the pairs that hold an empty box with 0, and those that hold a NaN with NaN.
  const Box<Array> a = upright(numbers_of(first, 1), call);
  const Box<Array> b = upright(numbers_of(second, shape.aligned ? 1 : 2), call);
  const Array zero = constant(ratios, 0);
  const auto is_solid = [&](const Box<Array>& box) {
    return (zero < box.x.size * box.y.size + box.poison).tensor;
  };
  const Array trusted{api::logical_and(is_solid(a), is_solid(b))};
  return api::reshape(choose(trusted, ratios, a.poison + b.poison).tensor, shape.output_dims());
}

inline Tensors match(const BoxCall& call) {
  const NpuDevice device(call.boxes1.place());
  return box_composed::match(call);
}

inline Tensor gradient(const BoxCall& call, bool of_first, const Tensor& dy) {
  const NpuDevice device(call.boxes1.place());
  return box_composed::gradient(call, of_first, dy);
}

inline constexpr BoxBackend kBackend{similarity, match, gradient};

}  // namespace paddle_ext::ops::box_npu
