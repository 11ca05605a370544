// Upright bounds in float32, which rule out most pairs of boxes before any is measured. Rounding
// keeps the order of two edges or makes them equal, so bounds that touch count as meeting.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

namespace paddle_ext::cpu {

struct Bounds {
  float x0, y0, x1, y1;

  bool meets(const Bounds& b) const {
    return (x0 <= b.x1) & (b.x0 <= x1) & (y0 <= b.y1) & (b.y0 <= y1);
  }

  void include(const Bounds& b) {
    *this = {std::min(x0, b.x0), std::min(y0, b.y0), std::max(x1, b.x1), std::max(y1, b.y1)};
  }
};

constexpr Bounds kEverywhere{-INFINITY, -INFINITY, INFINITY, INFINITY};
constexpr Bounds kEmpty{INFINITY, INFINITY, -INFINITY, -INFINITY};  // meets only kEverywhere
constexpr Bounds kAbsent{NAN, NAN, NAN, NAN};                       // meets nothing

// Bounds laid out for the lanes. Each is kAbsent until it is set.
class BoundsList {
 public:
  static constexpr int kGroup = 16;  // the widest vector
  struct alignas(64) Group {
    float x0[kGroup], y0[kGroup], x1[kGroup], y1[kGroup];
  };

  void reset(int64_t count) {
    groups_.resize((count + kGroup - 1) / kGroup);
    for (Group& group : groups_) std::fill_n(group.x0, kGroup, NAN);
  }

  void set(size_t index, const Bounds& bounds) {
    Group& group = groups_[index / kGroup];
    const size_t lane = index % kGroup;
    group.x0[lane] = bounds.x0;
    group.y0[lane] = bounds.y0;
    group.x1[lane] = bounds.x1;
    group.y1[lane] = bounds.y1;
  }

  // Writes the indices in [begin, end) whose bounds meet `bounds`, in no fixed order, and returns
  // how many. The range is first widened to whole groups.
  int find(const Bounds& bounds, int begin, int end, int32_t* found) const;

 private:
  std::vector<Group> groups_;
};

}  // namespace paddle_ext::cpu
