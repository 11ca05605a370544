// What a value of a graph can be.
#pragma once

#include <cstdint>

namespace paddle_ext::network {

// A size is a whole number that is known once the inputs' shapes are. The others are tensors.
enum class Type { kFloat32, kInt32, kInt64, kBool, kSize };

constexpr const char* kTypeNames[] = {"float32", "int32", "int64", "bool", "size"};

constexpr const char* name_of(Type type) { return kTypeNames[int(type)]; }

constexpr int64_t bytes_of(Type type) {
  return type == Type::kBool ? 1 : type == Type::kFloat32 || type == Type::kInt32 ? 4 : 8;
}

// Calls body(T{}) with the C++ type of an element. A bool is a byte, since a file may hold any.
template <class Body>
auto with_type(Type type, const Body& body) {
  return type == Type::kFloat32 ? body(float{})
         : type == Type::kInt32 ? body(int32_t{})
         : type == Type::kBool  ? body(uint8_t{})
                                : body(int64_t{});
}

}  // namespace paddle_ext::network
