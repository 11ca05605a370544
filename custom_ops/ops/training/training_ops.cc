// Declares the ops that accelerate trains with. They share one source file, because each that reads
// Paddle's headers adds seconds to the first import.
#include "ops/conv/dense.h"
#include "ops/norm/activation.h"
#include "ops/norm/batch_norm.h"

namespace paddle_ext::ops {
namespace {

[[maybe_unused]] const bool kDeclared = [] {
  dense_conv::declare();
  activation::declare();
  batch_norm::declare();
  return true;
}();

}  // namespace
}  // namespace paddle_ext::ops
