#include "core/box_shape.h"

#include <algorithm>

namespace paddle_ext {
namespace {

constexpr char kFormatHint[] = "; box_format sets the last size";

BoxSet make_set(const char* name, const Dims& dims, size_t rank, int numbers) {
  require(dims.size() >= 2 && could_match(dims.back(), numbers), name,
          " must have shape [..., boxes, ", numbers, "], got ", dims, kFormatHint);
  Dims batch(rank - dims.size(), 1);
  batch.insert(batch.end(), dims.begin(), dims.end() - 2);
  return {dims[dims.size() - 2], batch};
}

}  // namespace

BoxOptions BoxOptions::parse(const std::string& mode, const std::string& format,
                             bool pixel_offset) {
  const BoxOptions options{
      BoxMode(position("mode", mode, {"iou", "iof", "giou", "diou", "ciou"})),
      BoxFormat(position("box_format", format, {"xyxy", "xywh", "cxcywh", "cxcywha", "quad"})),
      pixel_offset};
  if (options.rotated()) {
    require(is_plain_ratio(options.mode), "mode must be iou or iof with box_format '", format,
            "', got '", mode, "'");
    require(!pixel_offset, "pixel_offset must be False with box_format '", format,
            "', whose sides do not follow the pixel grid");
  }
  return options;
}

BoxShape::BoxShape(const Dims& boxes1, const Dims& boxes2, bool aligned, BoxOptions options)
    : first(make_set("boxes1", boxes1, std::max(boxes1.size(), boxes2.size()), options.numbers())),
      second(make_set("boxes2", boxes2, std::max(boxes1.size(), boxes2.size()), options.numbers())),
      aligned(aligned),
      numbers(options.numbers()) {
  require(!aligned || could_match(first.count, second.count),
          "aligned=True needs as many boxes in boxes1 as in boxes2, got shapes ", boxes1, " and ",
          boxes2);
  for (size_t axis = 0; axis < first.batch.size(); ++axis) {
    const int64_t a = first.batch[axis], b = second.batch[axis];
    require(a == 1 || b == 1 || could_match(a, b),
            "the batch dimensions of boxes1 and boxes2 must broadcast, got shapes ", boxes1,
            " and ", boxes2);
    batch.push_back(a == 1 ? b : b == 1 ? a : std::max(a, b));
  }
}

int64_t BoxShape::batches() const {
  int64_t count = 1;
  for (int64_t size : batch) count *= size;
  return count;
}

Dims BoxShape::row_dims() const {
  Dims dims = batch;
  dims.push_back(aligned ? std::max(first.count, second.count) : first.count);
  return dims;
}

Dims BoxShape::output_dims() const {
  Dims dims = row_dims();
  if (!aligned) dims.push_back(second.count);
  return dims;
}

int64_t BoxShape::offset(const BoxSet& set, int64_t index) const {
  int64_t offset = 0, step = set.count * numbers;
  for (size_t axis = batch.size(); axis-- > 0; index /= batch[axis]) {
    if (set.batch[axis] > 1) offset += index % batch[axis] * step;
    step *= set.batch[axis];
  }
  return offset;
}

void check_nms_shapes(const Dims& boxes, const Dims& scores, const Dims& categories,
                      BoxOptions options) {
  require(boxes.size() == 2 && could_match(boxes[1], options.numbers()),
          "boxes must have shape [boxes, ", options.numbers(), "], got ", boxes, kFormatHint);
  require(boxes[0] <= kMostNmsBoxes, "there must be at most ", kMostNmsBoxes, " boxes, got ",
          boxes[0]);
  const auto one_each = [&](const char* name, const Dims& dims) {
    require(dims.size() == 1 && could_match(dims[0], boxes[0]), name,
            " must have one value for each box, shape ", Dims{boxes[0]}, ", got ", dims);
  };
  one_each("scores", scores);
  one_each("category_idxs", categories);
}

}  // namespace paddle_ext
