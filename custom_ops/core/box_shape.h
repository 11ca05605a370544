// The validated description of a comparison between two sets of boxes.
#pragma once

#include <string>

#include "core/error.h"

namespace paddle_ext {

enum class BoxMode { kIou, kIof, kGiou, kDiou, kCiou };
enum class BoxFormat { kXyxy, kXywh, kCxcywh, kCxcywha, kQuad };

constexpr int kMostBoxNumbers = 8;

constexpr bool is_plain_ratio(BoxMode mode) {
  return mode == BoxMode::kIou || mode == BoxMode::kIof;
}

struct BoxOptions {
  BoxMode mode;
  BoxFormat format;
  bool pixel_offset;  // adds 1 to every width and height

  // Throws BadArgument.
  static BoxOptions parse(const std::string& mode, const std::string& format, bool pixel_offset);

  // Whether a box's edges are offsets from an anchor. Adding a small size to a large coordinate
  // would round it away, so only plain corners are used as they come.
  bool anchored() const { return format != BoxFormat::kXyxy || pixel_offset; }

  bool rotated() const { return format >= BoxFormat::kCxcywha; }
  int numbers() const { return !rotated() ? 4 : format == BoxFormat::kCxcywha ? 5 : 8; }
};

struct BoxSet {
  int64_t count;
  Dims batch;  // with leading ones up to the rank of the broadcast batch
};

struct BoxShape {
  BoxSet first, second;
  Dims batch;
  bool aligned;
  int numbers;  // in one box

  // Throws BadArgument. Sizes that are kUnknown pass the checks and propagate.
  BoxShape(const Dims& boxes1, const Dims& boxes2, bool aligned, BoxOptions);

  int64_t batches() const;
  Dims row_dims() const;
  Dims output_dims() const;
  // Where a set's coordinates start for entry `index` of the broadcast batch.
  int64_t offset(const BoxSet& set, int64_t index) const;
};

constexpr int64_t kMostNmsBoxes = 1 << 30;  // so that positions, rounded up, fit 32 bits

// Throws BadArgument.
void check_nms_shapes(const Dims& boxes, const Dims& scores, const Dims& categories, BoxOptions);

}  // namespace paddle_ext
