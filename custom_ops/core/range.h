// Half-open ranges, and the integer arithmetic that cuts them up.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

namespace paddle_ext {

inline int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0); }
inline int64_t ceil_div(int64_t a, int64_t b) { return -floor_div(-a, b); }
inline int64_t round_up(int64_t value, int64_t step) { return ceil_div(value, step) * step; }

struct Range {
  int64_t begin, end;
  int64_t size() const { return end - begin; }
};

// The i in [0, count) for which first + i * step lies in `bounds`.
inline Range inside(int64_t first, int64_t step, int64_t count, Range bounds) {
  const int64_t begin = std::clamp<int64_t>(ceil_div(bounds.begin - first, step), 0, count);
  return {begin, std::clamp<int64_t>(ceil_div(bounds.end - first, step), begin, count)};
}

// Part `index` of `parts` nearly equal parts: a short last tile would leave the FMA units idle.
inline Range share(Range whole, int64_t index, int64_t parts) {
  const int64_t size = whole.size() / parts, longer = whole.size() % parts;
  const int64_t begin = whole.begin + index * size + std::min(index, longer);
  return {begin, begin + size + (index < longer)};
}

// Calls body(group, its items) for each group of `size` items that `items` reaches into.
template <class Body>
inline void for_each_group(Range items, int64_t size, const Body& body) {
  for (int64_t group = items.begin / size; group * size < items.end; ++group) {
    body(group, Range{std::max<int64_t>(items.begin - group * size, 0),
                      std::min(items.end - group * size, size)});
  }
}

// Calls body(block) for nearly equal blocks, of at most `most` each, that cover `whole`.
template <class Body>
void for_each_block(Range whole, int64_t most, const Body& body) {
  const int64_t blocks = ceil_div(whole.size(), most);
  for (int64_t index = 0; index < blocks; ++index) body(share(whole, index, blocks));
}

}  // namespace paddle_ext
