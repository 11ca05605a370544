// Branches and loops, which network/interpreter.cc runs, and the lists that loops fill.
#pragma once

#include "network/ops/dynamic.h"

namespace paddle_ext::network::control {

inline Each<Tensor> list(const Site&, Tensors&) {
  return Tensor{Type::kList, {}, nullptr, {}, std::make_shared<Tensors>()};
}

inline Each<Tensor> list_length(const Site&, Tensors& in) {
  return Tensor::size(in[0].elements->size());
}

inline size_t index_in(const Tensors& list, int64_t index) {
  const int64_t length = list.size();
  require(index >= -length && index < length, "index ", index, " is out of range for a list of ",
          length);
  return index < 0 ? index + length : index;
}

inline Each<Tensor> list_write(const Site& at, Tensors& in) {
  std::shared_ptr<Tensors>& list = in[0].elements;
  if (list.use_count() > 1) list = std::make_shared<Tensors>(*list);
  if (at.number(2) == int64_t(list->size())) list->emplace_back();
  (*list)[index_in(*list, at.number(2))] = in[1];
  return in[0];
}

inline const Tensor& checked(const Site& at, const Tensor& element) {
  require(element.type == at.result_type(), "the list holds ", name_of(element.type));
  return element;
}

inline Each<Tensor> list_read(const Site& at, Tensors& in) {
  return checked(at, (*in[0].elements)[index_in(*in[0].elements, at.number(1))]);
}

inline Each<Tensor> list_join(const Site& at, Tensors& in) {
  Tensors parts = *in[0].elements;
  require(!parts.empty(), "the list is empty");
  const int64_t axis = at.node.integer("axis");
  Dims dims;
  for (Tensor& part : parts) {
    checked(at, part);
    if (at.node.integer("stacks") && axis <= int64_t(part.dims.size()))
      part.dims.insert(part.dims.begin() + axis, 1);
    dims = &part == &parts[0] ? part.dims : moves::side_by_side(dims, part.dims, axis);
    count_elements(dims);
  }
  axis_of(dims, axis);
  const Tensor out = Tensor::of(at.result_type(), dims);
  int64_t first = 0;
  for (const Tensor& part : parts) {
    dynamic::copy(part, part.view(0), out, out.view(1).sliced(axis, first, part.dims[axis]));
    first += part.dims[axis];
  }
  return out;
}

constexpr Op marker(const char* name, const char* values, int traits) {
  return {name, values, "", nullptr, nullptr, nullptr, traits};
}

inline constexpr Op kOps[] = {
    marker("if", "b>", 0),
    marker("else", "v*>", Op::kEndsBlock),
    marker("end_if", "v*>v*", Op::kEndsBlock),
    marker("while", "bv*>v*", Op::kRepeats),
    marker("end_while", "bv*>v*", Op::kEndsBlock),
    eager("list", ">l", "", list),
    eager("list_length", "l>s", "", list_length),
    eager("list_write", "las>l", "", list_write),
    eager("list_read", "ls>a", "", list_read),
    eager("list_join", "l>a", "axis:n stacks:b", list_join),
};

}  // namespace paddle_ext::network::control
