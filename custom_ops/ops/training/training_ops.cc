// Declares the ops that accelerate trains with. They share one source file, because each that reads
// Paddle's headers adds seconds to the first import.
#include "ops/conv/dense.h"
#include "ops/norm/activation.h"
#include "ops/norm/batch_norm.h"
#include "ops/training/region.h"

namespace paddle_ext::ops {
namespace {

[[maybe_unused]] const bool kDeclared = [] {
  dense_conv::declare();
  activation::declare();
  batch_norm::declare();
  region::declare();
  return true;
}();

}  // namespace

extern "C" int paddle_ext_define_region(const char* text, const float* constants, int64_t count,
                                        int inputs, int outputs) {
  return region::define(text, constants, count, inputs, outputs);
}

}  // namespace paddle_ext::ops
