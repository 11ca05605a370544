// What a value of a graph can be.
#pragma once

#include <cstdint>
#include <iterator>
#include <stdexcept>
#include <string>
#include <type_traits>

namespace paddle_ext::network {

// A size is a whole number that is known before a plan is made, and a list holds tensors.
enum class Type { kFloat32, kInt32, kInt64, kBool, kSize, kList };

constexpr const char* kTypeNames[] = {"float32", "int32", "int64", "bool", "size", "list"};
static_assert(std::size(kTypeNames) == size_t(Type::kList) + 1, "each type needs a name");

constexpr const char* name_of(Type type) { return kTypeNames[int(type)]; }

// Calls body(T{}) with the C++ type of an element. A bool is a byte, since a file may hold any.
// A type that has no case here does not compile, whatever the build's warning flags.
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wswitch"
template <class Body>
constexpr auto with_type(Type type, const Body& body) {
  switch (type) {
    case Type::kFloat32:
      return body(float{});
    case Type::kInt32:
      return body(int32_t{});
    case Type::kBool:
      return body(uint8_t{});
    case Type::kInt64:
    case Type::kSize:
    case Type::kList:
      return body(int64_t{});
  }
  __builtin_unreachable();
}
#pragma GCC diagnostic pop

constexpr int64_t bytes_of(Type type) {
  return with_type(type, [](auto element) { return sizeof element; });
}

// Guards each cast of a buffer. Only a mistake in an op's rules can make it throw.
template <class T>
void check_element(Type type) {
  if (!with_type(type, [](auto element) { return std::is_same_v<decltype(element), T>; }))
    throw std::logic_error(std::string("an op mistakes the type of a tensor of ") + name_of(type));
}

}  // namespace paddle_ext::network
