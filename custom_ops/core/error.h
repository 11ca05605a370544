// The errors that every layer throws. ops/paddle/declare.h turns them into Paddle's.
#pragma once

#include <algorithm>
#include <cstdint>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace paddle_ext {

using std::int64_t;
using Dims = std::vector<int64_t>;

// A size that is not known while a graph is being built.
constexpr int64_t kUnknown = -1;

struct BadArgument : std::runtime_error {
  using runtime_error::runtime_error;
};

struct TooLarge : std::runtime_error {
  using runtime_error::runtime_error;
};

template <class T>
std::ostream& operator<<(std::ostream& out, const std::vector<T>& values) {
  out << '[';
  for (size_t i = 0; i < values.size(); ++i) out << (i ? ", " : "") << values[i];
  return out << ']';
}

template <class T>
std::vector<T> operator+(std::vector<T> items, const std::vector<T>& more) {
  items.insert(items.end(), more.begin(), more.end());
  return items;
}

template <class... Parts>
std::string message(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return out.str();
}

template <class... Parts>
void require(bool holds, const Parts&... parts) {
  if (!holds) throw BadArgument(message(parts...));
}

// The index of `value`, which an argument called `name` must take from `choices`.
inline int position(const char* name, const std::string& value,
                    const std::vector<std::string>& choices) {
  const auto found = std::find(choices.begin(), choices.end(), value);
  require(found != choices.end(), name, " must be one of ", choices, ", got '", value, "'");
  return found - choices.begin();
}

inline bool could_match(int64_t a, int64_t b) { return a == b || a == kUnknown || b == kUnknown; }

}  // namespace paddle_ext
