// paddle_ext_bbox_iou and paddle_ext_bbox_match.
#include "ops/boxes/composed.h"
#include "ops/boxes/cpu.h"
#include "ops/boxes/npu.h"
#include "ops/paddle/direct.h"

namespace paddle_ext::ops {
namespace {

constexpr char kIou[] = "bbox_iou", kMatch[] = "bbox_match";

// The attributes, in the order of their schema; bbox_match has only the first three. Saved models
// hold them: never change one.
struct Attributes {
  BoxOptions options;
  bool aligned = false;
  int wanted = 0;

  static Names match_schema() {
    return {"mode: std::string", "box_format: std::string", "pixel_offset: bool"};
  }
  static Names schema() { return match_schema() + Names{"aligned: bool", "wanted: int"}; }

  Attributes(BoxOptions options, bool aligned) : options(options), aligned(aligned) {}

  explicit Attributes(const std::vector<paddle::any>& values)
      : options(BoxOptions::parse(paddle::any_cast<std::string>(values[0]),
                                  paddle::any_cast<std::string>(values[1]),
                                  paddle::any_cast<bool>(values[2]))) {
    if (values.size() == 3) return;
    aligned = paddle::any_cast<bool>(values[3]);
    wanted = paddle::any_cast<int>(values[4]);
  }
};

DataType result_type(DataType a, DataType b) {
  return a == DataType::FLOAT64 || b == DataType::FLOAT64 ? DataType::FLOAT64 : DataType::FLOAT32;
}

// One checked comparison, bound to the back end of its inputs' device.
struct Comparison {
  BoxShape shape;
  BoxOptions options;
  DataType type;
  phi::Place place;

  Comparison(const Tensors& in, const Attributes& attributes)
      : shape(in[0].shape(), in[1].shape(), attributes.aligned),
        options(attributes.options),
        type(result_type(in[0].dtype(), in[1].dtype())),
        place(common_place(in)) {}

  bool has_pairs() const { return shape.batches() && shape.first.count && shape.second.count; }
  Tensor prepared(const Tensor& x) const { return as_type(on_place(x, place), type); }
  BoxCall call(const Tensors& in) const {
    return {shape, options, prepared(in[0]), prepared(in[1])};
  }

  const BoxBackend& backend() const {
    if (has_cpu_kernel(place)) return box_cpu::kBackend;
    return is_npu(place) ? box_npu::kBackend : box_composed::kBackend;
  }
};

Tensors iou(const Tensors& in, const Attributes& attributes) {
  const Comparison job(in, attributes);
  const Dims dims = job.shape.output_dims();
  if (!job.has_pairs()) return {empty_tensor(dims, job.type, job.place)};
  require_room(dims, job.type, job.place,
               "bbox_match finds each box's best partner without holding this matrix");
  return {job.backend().similarity(job.call(in))};
}

Tensors match(const Tensors& in, const Attributes& attributes) {
  const Comparison job(in, attributes);
  const Dims dims = job.shape.row_dims();
  require_room(dims, DataType::INT64, job.place, "check the batch dimensions");
  if (job.has_pairs()) return job.backend().match(job.call(in));
  return {filled_tensor(dims, 0, job.type, job.place),
          filled_tensor(dims, -1, DataType::INT64, job.place)};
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
Tensors iou_backward(const Tensors& in, const Attributes& attributes) {
  const Comparison job(in, attributes);
  require(in[2].shape() == job.shape.output_dims(), "the output's gradient must have shape ",
          job.shape.output_dims(), ", got ", in[2].shape());
  Tensors gradients(2);
  for (size_t i = 0; i < 2; ++i) {
    if (!is_wanted(attributes.wanted, i)) continue;
    if (!job.has_pairs() || !is_floating(in[i].dtype())) {
      gradients[i] = filled_tensor(in[i].shape(), 0, in[i].dtype(), job.place);
      continue;
    }
    const Tensor each = job.backend().gradient(job.call(in), i == 0, job.prepared(in[2]));
    const Tensor sum =
        sum_over_broadcast(each, job.shape, i == 0 ? job.shape.first : job.shape.second);
    gradients[i] = as_type(api::reshape(sum, in[i].shape()), in[i].dtype());
  }
  return only_wanted(gradients, in, attributes.wanted);
}

// The match stops gradients, but the legacy IR refuses an op that has no grad op.
Tensors match_backward(const Tensors& in, const Attributes&) {
  return {filled_tensor(in[0].shape(), 0, in[0].dtype(), in[0].place()),
          filled_tensor(in[1].shape(), 0, in[1].dtype(), in[1].place())};
}

std::vector<Dims> iou_shapes(const std::vector<Dims>& in, const Attributes& attributes) {
  return {BoxShape(in[0], in[1], attributes.aligned).output_dims()};
}

std::vector<Dims> match_shapes(const std::vector<Dims>& in, const Attributes&) {
  return std::vector<Dims>(2, BoxShape(in[0], in[1], false).row_dims());
}

std::vector<DataType> iou_types(const std::vector<DataType>& in) {
  return {result_type(in[0], in[1])};
}

std::vector<DataType> match_types(const std::vector<DataType>& in) {
  return {result_type(in[0], in[1]), DataType::INT64};
}

bool define() {
  const std::string iou_op = "paddle_ext_bbox_iou", match_op = "paddle_ext_bbox_match";
  if (is_registered(iou_op)) return false;
  const Names inputs{"Boxes1", "Boxes2"}, dy{paddle::Grad("Out")};
  declare(iou_op, 0, inputs, {"Out"}, Attributes::schema())
      .SetKernelFn(kernel<kIou, Attributes, iou>)
      .SetInferShapeFn(shape_inference<kIou, Attributes, iou_shapes>)
      .SetInferDtypeFn(type_inference<iou_types>);
  declare(iou_op, 1, inputs + dy, gradients_of(inputs), Attributes::schema())
      .SetKernelFn(kernel<kIou, Attributes, iou_backward>);
  refuse_second_derivatives<kIou>(iou_op, inputs, dy);

  declare(match_op, 0, inputs, {"Value", "Index"}, Attributes::match_schema())
      .SetKernelFn(kernel<kMatch, Attributes, match>)
      .SetInferShapeFn(shape_inference<kMatch, Attributes, match_shapes, 2>)
      .SetInferDtypeFn(type_inference<match_types>);
  declare(match_op, 1, inputs + gradients_of({"Value"}), gradients_of(inputs),
          Attributes::match_schema())
      .SetKernelFn(kernel<kMatch, Attributes, match_backward>);
  return true;
}

[[maybe_unused]] const bool kDefined = define();

}  // namespace

extern "C" PyObject* paddle_ext_compare_directly(PyObject* boxes1, PyObject* boxes2,
                                                 const char* mode, const char* format,
                                                 bool pixel_offset, bool aligned) {
  return run_directly({boxes1, boxes2}, [=](const Tensors& in) {
    return iou(in, {BoxOptions::parse(mode, format, pixel_offset), aligned})[0];
  });
}

}  // namespace paddle_ext::ops
