// What each Ascend chip can compute.
#pragma once

#include <string>

#include "npu/acl.h"

namespace paddle_ext::npu {

class Chip {
 public:
  static Chip current();

  bool has_convolution() const { return family_ != Family::k310B; }
  bool has_iou() const { return family_ == Family::k310P || is_recent(); }

  // `requested` is the op's cube_math_type, or -1 for the most precise that the chip offers.
  // Throws BadArgument for a combination that the chip refuses.
  acl::CubeMath cube_math(int requested, acl::DataType type) const;

 private:
  enum class Family { k910, k310P, k310B, kRecent };

  explicit Chip(std::string name);

  // A2, A3, 950, and any name that we do not know.
  bool is_recent() const { return family_ == Family::kRecent; }

  std::string name_;
  Family family_;
};

// Prints each distinct `topic` once. A kernel may run where there is no Python to warn through.
void warn_once(const std::string& topic, const std::string& text);

}  // namespace paddle_ext::npu
