// Where our code meets Paddle's: registration, and errors in the only forms that Paddle survives.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "core/error.h"
#include "paddle/phi/api/ext/op_meta_info.h"
#include "paddle/phi/core/enforce.h"

namespace paddle_ext::ops {

using paddle::DataType;
using paddle::Tensor;
using Tensors = std::vector<Tensor>;
using Names = std::vector<std::string>;

inline Names gradients_of(Names names) {
  for (std::string& name : names) name = paddle::Grad(name);
  return names;
}

// What a double-grad op calls its gradients with respect to the forward op's inputs.
inline Names second_gradients_of(Names names) {
  for (std::string& name : names) name = paddle::New(paddle::Grad(name));
  return names;
}

// Registering a name twice aborts, and users may load their own build of these sources beside ours.
inline bool is_registered(const std::string& op) {
  return paddle::OpMetaInfoMap::Instance().GetMap().count(op) > 0;
}

// `order` is 0 for the op, 1 for its gradient and 2 for that gradient's gradient.
inline paddle::OpMetaInfoBuilder declare(std::string op, size_t order, Names inputs, Names outputs,
                                         Names attributes) {
  paddle::OpMetaInfoBuilder builder(std::move(op), order);
  return builder.Inputs(std::move(inputs)).Outputs(std::move(outputs)).Attrs(std::move(attributes));
}

// Adapts a kernel to Paddle. Paddle's own exceptions pass through; any other would abort.
template <const char* kOp, class Attributes, Tensors kKernel(const Tensors&, const Attributes&)>
void kernel(paddle::CustomOpKernelContext* context) {
  try {
    const Tensors results = kKernel(*context->AllMutableInput(), Attributes(context->Attrs()));
    const std::vector<Tensor*>& outputs = *context->AllMutablePlainOutput();
    for (size_t i = 0; i < outputs.size(); ++i) paddle::AssignTensorImpl(results.at(i), outputs[i]);
  } catch (const BadArgument& error) {
    PADDLE_THROW(phi::errors::InvalidArgument("%s: %s.", kOp, error.what()));
  } catch (const TooLarge& error) {
    PADDLE_THROW(phi::errors::ResourceExhausted("%s: %s.", kOp, error.what()));
  } catch (const std::bad_alloc&) {
    PADDLE_THROW(phi::errors::ResourceExhausted("%s: out of memory.", kOp));
  } catch (const std::runtime_error& error) {
    PADDLE_THROW(phi::errors::PreconditionNotMet("%s: %s.", kOp, error.what()));
  } catch (const std::logic_error& error) {
    PADDLE_THROW(phi::errors::Fatal("%s: %s.", kOp, error.what()));
  }
}

// Throwing while a graph is built aborts, so shape inference leaves its complaint here and the
// Python caller raises it. The kernel repeats the check for those who call the raw op.
inline thread_local std::string shape_error;

template <const char* kOp, class Attributes,
          std::vector<Dims> kInfer(const std::vector<Dims>&, const Attributes&),
          size_t kOutputs = 1>
std::vector<Dims> shape_inference(const std::vector<Dims>& inputs,
                                  const std::vector<std::vector<Dims>>& /*list inputs*/,
                                  const std::vector<paddle::any>& attributes) {
  try {
    return kInfer(inputs, Attributes(attributes));
  } catch (const BadArgument& error) {
    shape_error = message(kOp, ": ", error.what(), ".");
    return std::vector<Dims>(kOutputs, Dims{kUnknown});
  }
}

template <std::vector<DataType> kInfer(const std::vector<DataType>&)>
std::vector<DataType> type_inference(const std::vector<DataType>& inputs,
                                     const std::vector<std::vector<DataType>>& /*list inputs*/,
                                     const std::vector<paddle::any>& /*attributes*/) {
  return kInfer(inputs);
}

// Without a double-grad op, Paddle drops second derivatives in silence.
template <const char* kOp>
void refuse_second_derivatives(const std::string& op, const Names& inputs, const Names& dy) {
  declare(op, 2, inputs + dy + gradients_of(gradients_of(inputs)),
          second_gradients_of(inputs) + gradients_of(dy), {})
      .SetKernelFn([](paddle::CustomOpKernelContext*) {
        PADDLE_THROW(phi::errors::InvalidArgument(
            "%s: second derivatives are not available; detach the first gradient.", kOp));
      });
}

}  // namespace paddle_ext::ops
