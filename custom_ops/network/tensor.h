// A value that exists while a program runs, outside any plan's arena.
#pragma once

#include <memory>

#include "core/memory.h"
#include "cpu/scratch.h"
#include "network/graph.h"
#include "network/view.h"

namespace paddle_ext::network {

// A dense tensor, a size or a list. Copies share their content, so only its sole owner may write.
struct Tensor {
  Type type = Type::kFloat32;
  Dims dims;  // for a size, just its value
  void* data = nullptr;
  std::shared_ptr<cpu::Bytes> owner{};  // null if the data is an input's or a constant's
  std::shared_ptr<std::vector<Tensor>> elements{};

  // Uninitialised. Throws BadArgument or TooLarge.
  static Tensor of(Type type, const Dims& dims) {
    require_room(dims, bytes_of(type), host_memory_bytes(), "use a smaller batch");
    const auto owner = std::make_shared<cpu::Bytes>(count_elements(dims) * bytes_of(type));
    return {type, dims, owner->as<void>(), owner};
  }
  static Tensor size(int64_t value) { return {Type::kSize, {value}}; }

  int64_t count() const { return count_elements(dims); }
  View view(int buffer) const { return View::dense(buffer, type, dims, plain_order(dims.size())); }

  template <class T>
  T* as() const {
    check_element<T>(type);
    return static_cast<T*>(data);
  }
};

using Tensors = std::vector<Tensor>;

}  // namespace paddle_ext::network
