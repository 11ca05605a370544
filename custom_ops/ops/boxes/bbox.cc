// paddle_ext_bbox_iou, paddle_ext_bbox_match and paddle_ext_nms.
#include "ops/boxes/composed.h"
#include "ops/boxes/cpu.h"
#include "ops/boxes/nms.h"
#include "ops/boxes/npu.h"
#include "ops/boxes/precision.h"
#include "ops/paddle/declare.h"

namespace paddle_ext::ops {
namespace {

constexpr char kIou[] = "bbox_iou", kMatch[] = "bbox_match", kNms[] = "nms";

struct MatchAttributes {
  std::string mode, format;
  bool pixel_offset;

  template <class Field>
  void list(Field field) {
    field("mode", mode);
    field("box_format", format);
    field("pixel_offset", pixel_offset);
  }

  BoxOptions options() const { return BoxOptions::parse(mode, format, pixel_offset); }
};

struct IouAttributes : MatchAttributes {
  bool aligned;
  int wanted;

  template <class Field>
  void list(Field field) {
    MatchAttributes::list(field);
    field("aligned", aligned);
    field("wanted", wanted);
  }
};

DataType result_type(DataType a, DataType b) {
  return a == DataType::FLOAT64 || b == DataType::FLOAT64 ? DataType::FLOAT64 : DataType::FLOAT32;
}

// One checked comparison.
struct Comparison {
  BoxOptions options;
  BoxShape shape;
  DataType type;  // of the results
  phi::Place place;

  Comparison(const Tensors& in, const MatchAttributes& attributes, bool aligned)
      : options(attributes.options()),
        shape(in[0].shape(), in[1].shape(), aligned, options),
        type(result_type(in[0].dtype(), in[1].dtype())),
        place(common_place(in)) {}

  bool has_pairs() const { return shape.batches() && shape.first.count && shape.second.count; }
  Tensor result(const Tensor& x) const { return on_place(as_type(x, type), place); }

  // The boxes in the type and on the place where they are computed. Looking at a device's numbers
  // would wait for it, so that is done only for integers which float32 may round.
  BoxCall call(const Tensors& in) const {
    const phi::Place host = phi::CPUPlace();
    if (is_host(place) || is_wide_integer(in[0].dtype()) || is_wide_integer(in[1].dtype())) {
      const Tensor first = on_place(in[0], host), second = on_place(in[1], host);
      if (type == DataType::FLOAT64 || !fits_float32(first, options) ||
          !fits_float32(second, options))
        return {shape, options, in_float64("boxes1", first, options),
                in_float64("boxes2", second, options)};
    }
    const auto prepared = [&](const Tensor& x) { return as_type(on_place(x, place), type); };
    return {shape, options, prepared(in[0]), prepared(in[1])};
  }
};

const BoxBackend& backend_of(const BoxCall& call) {
  const phi::Place& place = call.boxes1.place();
  if (has_cpu_kernel(place)) return box_cpu::kBackend;
  return is_npu(place) ? box_npu::kBackend : box_composed::kBackend;
}

Tensors iou(const Tensors& in, const IouAttributes& attributes) {
  const Comparison job(in, attributes, attributes.aligned);
  const Dims dims = job.shape.output_dims();
  if (!job.has_pairs()) return {empty_tensor(dims, job.type, job.place)};
  const BoxCall call = job.call(in);
  require_room(dims, call.boxes1.dtype(), call.boxes1.place(),
               "bbox_match finds each box's best partner without holding this matrix");
  return {job.result(backend_of(call).similarity(call))};
}

Tensors match(const Tensors& in, const MatchAttributes& attributes) {
  const Comparison job(in, attributes, false);
  const Dims dims = job.shape.row_dims();
  require_room(dims, DataType::INT64, job.place, "check the batch dimensions");
  if (!job.has_pairs()) {
    return {filled_tensor(dims, 0, job.type, job.place),
            filled_tensor(dims, -1, DataType::INT64, job.place)};
  }
  const BoxCall call = job.call(in);
  const Tensors best = backend_of(call).match(call);
  return {job.result(best[0]), on_place(best[1], job.place)};
}

// Adds up the gradients of a set that the batch repeats.
Tensor sum_over_broadcast(const Tensor& gradient, const BoxShape& shape, const BoxSet& set) {
  Dims axes;
  for (size_t axis = 0; axis < shape.batch.size(); ++axis) {
    if (set.batch[axis] != shape.batch[axis]) axes.push_back(axis);
  }
  return axes.empty() ? gradient : api::sum(api::reshape(gradient, shape.batch + Dims{-1}), axes);
}

// Inputs: boxes1, boxes2, dy.
Tensors iou_backward(const Tensors& in, const IouAttributes& attributes) {
  const Comparison job(in, attributes, attributes.aligned);
  require(in[2].shape() == job.shape.output_dims(), "the output's gradient must have shape ",
          job.shape.output_dims(), ", got ", in[2].shape());
  Tensors gradients(2);
  for (size_t i = 0; i < 2; ++i) {
    if (!is_wanted(attributes.wanted, i)) continue;
    if (!job.has_pairs() || !is_floating(in[i].dtype())) {
      gradients[i] = filled_tensor(in[i].shape(), 0, in[i].dtype(), job.place);
      continue;
    }
    const BoxCall call = job.call(in);
    const Tensor dy = as_type(on_place(in[2], call.boxes1.place()), call.boxes1.dtype());
    const Tensor each = backend_of(call).gradient(call, i == 0, dy);
    const Tensor sum =
        sum_over_broadcast(each, job.shape, i == 0 ? job.shape.first : job.shape.second);
    gradients[i] = on_place(as_type(api::reshape(sum, in[i].shape()), in[i].dtype()), job.place);
  }
  return only_wanted(gradients, in, attributes.wanted);
}

// The match and NMS stop gradients, but the legacy IR refuses an op that has no grad op.
template <size_t kInputs, class Attributes>
Tensors zero_gradients(const Tensors& in, const Attributes&) {
  Tensors zeros;
  for (size_t i = 0; i < kInputs; ++i) {
    zeros.push_back(filled_tensor(in[i].shape(), 0, in[i].dtype(), in[i].place()));
  }
  return zeros;
}

std::vector<Dims> iou_shapes(const std::vector<Dims>& in, const IouAttributes& attributes) {
  return {BoxShape(in[0], in[1], attributes.aligned, attributes.options()).output_dims()};
}

std::vector<Dims> match_shapes(const std::vector<Dims>& in, const MatchAttributes& attributes) {
  return std::vector<Dims>(2, BoxShape(in[0], in[1], false, attributes.options()).row_dims());
}

std::vector<DataType> iou_types(const std::vector<DataType>& in, const IouAttributes&) {
  return {result_type(in[0], in[1])};
}

std::vector<DataType> match_types(const std::vector<DataType>& in, const MatchAttributes&) {
  return {result_type(in[0], in[1]), DataType::INT64};
}

[[maybe_unused]] const bool kDefined = [] {
  const Names inputs{"Boxes1", "Boxes2"};
  Declaration<kIou, IouAttributes>("paddle_ext_bbox_iou", inputs, {"Out"})
      .forward<iou, iou_shapes, iou_types>()
      .backward<iou_backward>({"Out"})
      .refuse_second_derivatives();
  Declaration<kMatch, MatchAttributes>("paddle_ext_bbox_match", inputs, {"Value", "Index"})
      .forward<match, match_shapes, match_types, 2>()
      .backward<zero_gradients<2, MatchAttributes>>({"Value"});
  Declaration<kNms, nms::Attributes>("paddle_ext_nms", {"Boxes", "Scores", "Categories"}, {"Kept"})
      .forward<nms::run, nms::shapes, nms::types>()
      .backward<zero_gradients<3, nms::Attributes>>({"Kept"});
  return true;
}();

}  // namespace
}  // namespace paddle_ext::ops
