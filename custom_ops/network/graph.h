// A graph of typed values. As it is stored, it says what to compute and nothing of how.
#pragma once

#include <memory>
#include <string_view>

#include "core/callback.h"
#include "core/error.h"
#include "core/function.h"
#include "network/types.h"

namespace paddle_ext::network {

constexpr size_t kMostAxes = 8;
constexpr int64_t kMostElements = int64_t{1} << 40;

// Throws BadArgument past kMostAxes or kMostElements, so that no index can overflow.
int64_t count_elements(const Dims& dims);

struct Value {
  Type type;
  std::string_view name;  // in the user's model, percent-encoded; it may be empty
  Dims dims;              // from the pass with_shapes; for a size, just its value
};

// A word is held as its index among the choices: under "mode:this|that", mode=that is {1}.
struct Attribute {
  std::string_view name;
  std::vector<double> numbers;
};

struct Op;

struct Node {
  const Op* op;
  std::vector<int> inputs, results;  // indices of values
  std::shared_ptr<const std::vector<Attribute>> attributes;
  std::shared_ptr<const void> packed;  // what the op made of its constants

  // From the pass `fused`: the result is function(the op's own + the last input).
  bool has_addend = false;
  Function function{};
  // From the pass `chained`: convolutions that run with this one. Each feeds the next one alone.
  std::vector<Node> leaders{};

  // Asking for an attribute that the op does not declare throws std::logic_error.
  const std::vector<double>& numbers(std::string_view name) const;
  double number(std::string_view name, size_t index = 0) const { return numbers(name).at(index); }
  int64_t integer(std::string_view name, size_t index = 0) const { return number(name, index); }
  Dims integers(std::string_view name) const;

  template <class T>
  const T& packed_as() const {
    return *static_cast<const T*>(packed.get());
  }

  // The values that it reads from memory, once for each read.
  void for_each_read(Callback<void(int)> body) const;
};

// Each node comes after those whose results it reads. Names point into the text that was read.
struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<int> inputs;
  std::vector<int> reported_sizes{};  // those that its plans give, beside its outputs

  // For each value, how many times a node reads it.
  std::vector<int> count_reads() const;
};

}  // namespace paddle_ext::network
