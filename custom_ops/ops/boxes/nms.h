// The kernel and inference of paddle_ext_nms. bbox.cc declares it, because a source file of its own
// would spend seconds on Paddle's headers.
#pragma once

#include "cpu/boxes/nms.h"
#include "ops/boxes/precision.h"

namespace paddle_ext::ops::nms {

// Inputs: boxes, scores, and categories, which are read only with `by_category`.
struct Attributes {
  float threshold;
  int top_k;  // negative for all
  std::string format;
  bool by_category;

  template <class Field>
  void list(Field field) {
    field("iou_threshold", threshold);
    field("top_k", top_k);
    field("box_format", format);
    field("by_category", by_category);
  }

  BoxFormat checked_format(const std::vector<Dims>& in) const {
    require(threshold >= 0 && threshold <= 1, "iou_threshold must be from 0 to 1, got ", threshold);
    const BoxOptions options = BoxOptions::parse("iou", format, false);
    check_nms_shapes(in[0], in[1], by_category ? in[2] : in[1], options);
    return options.format;
  }
};

// Scores as float64. That would make large integers equal, so their ranks stand for them.
inline Tensor in_same_order(const Tensor& scores) {
  Tensor wide = as_type(scores, DataType::FLOAT64);
  if (scores.dtype() != DataType::INT64) return wide;
  const int64_t* const given = scores.data<int64_t>();
  std::vector<int64_t> sorted(given, given + scores.numel());
  std::sort(sorted.begin(), sorted.end());
  std::transform(given, given + sorted.size(), wide.data<double>(), [&](int64_t score) {
    return std::lower_bound(sorted.begin(), sorted.end(), score) - sorted.begin();
  });
  return wide;
}

// Each choice depends on those before it, so the host does this for every device.
inline Tensors run(const Tensors& in, const Attributes& attributes) {
  const BoxFormat format = attributes.checked_format({in[0].shape(), in[1].shape(), in[2].shape()});
  const phi::Place place = common_place(in), host = phi::CPUPlace();
  const int64_t count = in[0].dims()[0];
  if (count == 0 || attributes.top_k == 0) return {empty_tensor({0}, DataType::INT64, place)};

  const Tensor boxes = in_float64("boxes", in[0], {BoxMode::kIou, format, false});
  const Tensor scores = in_same_order(on_place(in[1], host));
  const Tensor categories =
      attributes.by_category ? as_type(on_place(in[2], host), DataType::INT64) : Tensor();
  const std::vector<int64_t> kept =
      cpu::nms(format, count, boxes.data<double>(), scores.data<double>(),
               attributes.by_category ? categories.data<int64_t>() : nullptr, attributes.threshold,
               attributes.top_k < 0 ? count : attributes.top_k);
  Tensor out = api::empty({int64_t(kept.size())}, DataType::INT64, host);
  std::copy(kept.begin(), kept.end(), out.data<int64_t>());
  return {on_place(out, place)};
}

inline std::vector<Dims> shapes(const std::vector<Dims>& in, const Attributes& attributes) {
  attributes.checked_format(in);
  return {{kUnknown}};
}

inline std::vector<DataType> types(const std::vector<DataType>&, const Attributes&) {
  return {DataType::INT64};
}

}  // namespace paddle_ext::ops::nms
