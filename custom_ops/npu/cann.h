// CANN's libraries, opened at run time so that one build serves machines with and without them.
#pragma once

#include "npu/acl.h"

namespace paddle_ext::npu {

// Both are null when this CANN lacks the operator.
template <class Prepare>
struct Operator {
  const char* name;
  Prepare* prepare;
  acl::Launch* launch;
};

struct Cann {
  acl::CreateTensor* create_tensor;
  acl::CreateIntArray* create_int_array;
  acl::CreateBoolArray* create_bool_array;
  acl::Destroy<const acl::Tensor>* destroy_tensor;
  acl::Destroy<const acl::IntArray>* destroy_int_array;
  acl::Destroy<const acl::BoolArray>* destroy_bool_array;
  acl::Destroy<acl::Executor>* destroy_executor;  // null in a CANN too old to have it
  acl::GetText* recent_error;
  acl::GetText* chip_name;
  Operator<acl::ConvDepthwise2d> depthwise;
  Operator<acl::ConvolutionBackward> convolution_backward;
  Operator<acl::Iou> iou;
};

// Throws std::runtime_error, naming the library that is missing.
const Cann& cann();

}  // namespace paddle_ext::npu
