#include "core/box_shape.h"

#include <algorithm>

namespace paddle_ext {
namespace {

BoxSet make_set(const char* name, const Dims& dims, size_t rank) {
  require(dims.size() >= 2 && could_match(dims.back(), 4), name,
          " must have shape [..., boxes, 4], got ", dims);
  Dims batch(rank - dims.size(), 1);
  batch.insert(batch.end(), dims.begin(), dims.end() - 2);
  return {dims[dims.size() - 2], batch};
}

}  // namespace

BoxOptions BoxOptions::parse(const std::string& mode, const std::string& format,
                             bool pixel_offset) {
  return {BoxMode(position("mode", mode, {"iou", "iof", "giou", "diou", "ciou"})),
          BoxFormat(position("box_format", format, {"xyxy", "xywh", "cxcywh"})), pixel_offset};
}

BoxShape::BoxShape(const Dims& boxes1, const Dims& boxes2, bool aligned)
    : first(make_set("boxes1", boxes1, std::max(boxes1.size(), boxes2.size()))),
      second(make_set("boxes2", boxes2, std::max(boxes1.size(), boxes2.size()))),
      aligned(aligned) {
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
  int64_t offset = 0, step = set.count * 4;
  for (size_t axis = batch.size(); axis-- > 0; index /= batch[axis]) {
    if (set.batch[axis] > 1) offset += index % batch[axis] * step;
    step *= set.batch[axis];
  }
  return offset;
}

}  // namespace paddle_ext
