// Greedy non-maximum suppression. The boxes are shelved by category and then from left to right, in
// strips that know their bounds, so that a kept box looks only into the strips that it reaches:
//
//   shelf    | category 0                       | category 1      ...
//   strips   [ 256 boxes ][ 256 boxes ][ 256 boxes ][ 256 boxes ] ...
//                      '-- a kept box --'
//
// Each strip also knows the run of strips that it meets, so a box does not look along the whole
// shelf for those. A box leaves its strip once it is kept or dropped, so no pair is measured twice.
#pragma once

#include "core/box_shape.h"

namespace paddle_ext::cpu {

// Paddle measures corners in float32, and drops a box whose IoU is NaN, as that of two empty boxes
// that touch is. Models that end in its NMS must keep the same boxes.
enum class Overlap { kExact, kPaddles, kPaddlesInPixels };

// The indices of the first `most` kept boxes, best first. `categories` may be null. An IoU is
// rounded to float32 before it is compared with the threshold, which is not negative.
std::vector<int64_t> nms(BoxFormat, int32_t count, const double* boxes, const double* scores,
                         const int64_t* categories, float threshold, int64_t most,
                         Overlap = Overlap::kExact);

}  // namespace paddle_ext::cpu
