// A DataFlow node in C++ is an ordinary Paddle custom op.
#include "paddle/phi/api/ext/op_meta_info.h"
#include "paddle/phi/api/include/api.h"
#include "paddle/phi/core/enforce.h"

std::vector<paddle::Tensor> add(const paddle::Tensor& a, const paddle::Tensor& b) {
  if (a.dtype() != paddle::DataType::INT32 || b.dtype() != a.dtype() || a.shape() != b.shape()) {
    PADDLE_THROW(phi::errors::InvalidArgument("Add takes two int32 tensors of one shape."));
  }
  paddle::Tensor sum = paddle::experimental::empty_like(a);
  for (int64_t i = 0; i < a.numel(); ++i) sum.data<int>()[i] = a.data<int>()[i] + b.data<int>()[i];
  return {sum};
}

PD_BUILD_OP(Add).Inputs({"A", "B"}).Outputs({"Sum"}).SetKernelFn(PD_KERNEL(add));
