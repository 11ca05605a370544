// paddle_ext_fresh_copy: a copy of X that is made anew on every call of a model.
//
// A predictor turns whatever follows from constants alone into a parameter, which all calls and all
// clones share. Anchor is one of the model's inputs. It is never read, but keeps the copy from
// being folded too.
#pragma once

#include "ops/paddle/declare.h"

namespace paddle_ext::ops::fresh_copy {

inline constexpr char kOp[] = "fresh_copy";

struct Attributes {
  template <class Field>
  void list(Field) {}
};

inline Tensors forward(const Tensors& in, const Attributes&) {
  const Tensor& x = in[0];
  return {x.numel() > 0 ? api::assign(x) : empty_tensor(x.shape(), x.dtype(), phi::CPUPlace())};
}

template <class T>
std::vector<T> like_x(const std::vector<T>& inputs, const Attributes&) {
  return {inputs[0]};
}

inline void declare() {
  Declaration<kOp, Attributes>("paddle_ext_fresh_copy", {"X", "Anchor"}, {"Out"})
      .forward<forward, like_x<Dims>, like_x<DataType>>();
}

}  // namespace paddle_ext::ops::fresh_copy
