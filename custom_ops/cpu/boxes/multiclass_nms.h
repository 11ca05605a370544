// The NMS that ends a detector, by the rules of Paddle's multiclass_nms3.
#pragma once

#include "core/box_shape.h"
#include "cpu/strided.h"

namespace paddle_ext::cpu {

struct MulticlassNms {
  float score_threshold, iou_threshold;
  int64_t candidates, most;  // of each class, and of the image; all if negative
  int64_t background;        // the class to leave out
  bool pixel_offset;
  bool orders_by_row;  // within a class, and not by score

  // For one image. `scores` has a row for each box and a column for each class, and `boxes` four
  // corners for each row, or for each score. Returns the places of the kept scores, by class.
  std::vector<int64_t> operator()(const float* boxes, bool has_a_box_for_each_class,
                                  const float* scores, Extent) const;
};

}  // namespace paddle_ext::cpu
