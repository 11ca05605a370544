#include "npu/chip.h"

#include <cctype>
#include <cstdio>
#include <mutex>
#include <set>

#include "core/error.h"
#include "npu/cann.h"

namespace paddle_ext::npu {

Chip Chip::current() {
  const char* name = cann().chip_name();
  return Chip(name ? name : "an unnamed chip");
}

Chip::Chip(std::string name) : name_(std::move(name)) {
  const auto is = [&](const char* prefix) { return name_.rfind(prefix, 0) == 0; };
  // A bare Ascend910B is of the first generation; Ascend910B1 to B4 are A2.
  const bool is_a2 = is("Ascend910B") && std::isdigit(name_[sizeof "Ascend910B" - 1]);
  family_ = is("Ascend310P")                                 ? Family::k310P
            : is("Ascend310B")                               ? Family::k310B
            : is("Ascend910") && !is_a2 && !is("Ascend910_") ? Family::k910
                                                             : Family::kRecent;
}

acl::CubeMath Chip::cube_math(int requested, acl::DataType type) const {
  using acl::CubeMath, acl::DataType;
  require(requested >= -1 && requested <= 3, "cube_math_type must be from 0 to 3, got ", requested);
  require(type != DataType::kBfloat16 || is_recent(), name_,
          " has no bfloat16 convolution; cast x, weight and bias to float16");
  const bool loses_precision = type == DataType::kFloat32 && !is_recent();
  if (requested == -1) {
    if (!loses_precision) return CubeMath::kKeepDtype;
    warn_once(name_, name_ +
                         " computes float32 convolutions in float16; pass cube_math_type=1 to "
                         "accept that without this warning");
    return CubeMath::kAllowDownPrecision;
  }
  const auto math = CubeMath(requested);
  require(!loses_precision || math == CubeMath::kAllowDownPrecision || math == CubeMath::kUseFp16,
          name_, " cannot compute float32 with cube_math_type=", requested,
          "; pass 1, 2 or None to compute in float16");
  require(type != DataType::kBfloat16 || math != CubeMath::kUseFp16, name_,
          " cannot compute bfloat16 with cube_math_type=2; pass 0, 1, 3 or None");
  return math;
}

void warn_once(const std::string& topic, const std::string& text) {
  static std::mutex mutex;
  static std::set<std::string> topics;
  const std::lock_guard lock(mutex);
  if (topics.insert(topic).second) std::fprintf(stderr, "paddle_ext: warning: %s.\n", text.c_str());
}

}  // namespace paddle_ext::npu
