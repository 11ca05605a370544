#include "cpu/boxes/nms.h"

#include <cassert>

#include "core/range.h"
#include "cpu/boxes/rotated_set.h"
#include "cpu/threads.h"

namespace paddle_ext::cpu {
namespace {

constexpr int kStrip = 256;
constexpr double kPairCost = 200;  // roughly, in scalar operations

// Boxes of any format.
class Candidates {
 public:
  Candidates(BoxFormat format, int32_t count, const double* boxes)
      : options_{BoxMode::kIou, format, false}, boxes_(boxes), rotated_(options_) {
    if (options_.rotated()) rotated_.assign(boxes, count);
  }

  // kEmpty for a box that can neither drop another nor be dropped.
  Bounds bounds(int32_t index) const {
    if (options_.rotated()) return rotated_.is_finite(index) ? rotated_.bounds(index) : kEmpty;
    const scalar::Box<double> box = upright(index);
    if (!(box.x.size * box.y.size + box.poison > 0)) return kEmpty;
    return {float(box.x.anchor + box.x.low), float(box.y.anchor + box.y.low),
            float(box.x.anchor + box.x.high), float(box.y.anchor + box.y.high)};
  }

  void compare(int32_t index, const int32_t* others, int count, double* values) const {
    assert(count <= kStrip);
    if (options_.rotated()) {
      int32_t own[kStrip];
      std::fill_n(own, count, index);
      return rotated_.compare(rotated_, own, others, count, values);
    }
    const scalar::Box<double> box = upright(index);
    for (int i = 0; i < count; ++i) {
      values[i] = scalar::similarity(box, upright(others[i]), BoxMode::kIou, true);
    }
  }

 private:
  scalar::Box<double> upright(int64_t index) const {
    const double* n = boxes_ + 4 * index;
    return scalar::make_box<double>({n[0], n[1], n[2], n[3]},
                                    {BoxMode::kIou, options_.format, false});
  }

  BoxOptions options_;
  const double* boxes_;
  RotatedSet rotated_;
};

// One type for both orders, so that one sort is compiled.
struct Entry {
  int64_t group;
  double key;
  int32_t index;

  bool operator<(const Entry& b) const {
    return group != b.group ? group < b.group : key != b.key ? key < b.key : index < b.index;
  }
};

// Orders some places so that each strip holds neighbours. It halves them at a strip's end, across
// whichever axis has room for more boxes side by side: lines of text lie in one tall column.
void gather_neighbours(const std::vector<Bounds>& bounds, Entry* entries, Range places) {
  const int64_t first = places.begin / kStrip, last = ceil_div(places.end, kStrip);
  if (last - first < 2) return;
  Bounds corners = kEmpty;
  double widths = 0, heights = 0;
  for (int64_t place = places.begin; place < places.end; ++place) {
    const Bounds& box = bounds[entries[place].index];
    if (!std::isfinite(box.x1 - box.x0 + box.y1 - box.y0)) continue;
    corners.include({box.x0, box.y0, box.x0, box.y0});
    widths += box.x1 - box.x0, heights += box.y1 - box.y0;
  }
  const bool is_tall = (corners.y1 - corners.y0) * widths > (corners.x1 - corners.x0) * heights;
  for (int64_t place = places.begin; place < places.end; ++place) {
    const Bounds& box = bounds[entries[place].index];
    entries[place].key = is_tall ? box.y0 : box.x0;
  }
  const int64_t middle = (first + last) / 2 * kStrip;
  std::nth_element(entries + places.begin, entries + middle, entries + places.end);
  gather_neighbours(bounds, entries, {places.begin, middle});
  gather_neighbours(bounds, entries, {middle, places.end});
}

// The boxes that are still undecided.
class Shelf {
 public:
  Shelf(const Candidates& boxes, int32_t count, const int64_t* categories)
      : boxes_(boxes), entries_(count), place_(count), category_(count) {
    std::vector<Bounds> by_index(count);
    for (int32_t index = 0; index < count; ++index) {
      entries_[index] = {categories ? categories[index] : 0, 0, index};
      by_index[index] = boxes.bounds(index);
    }
    if (categories) std::sort(entries_.begin(), entries_.end());
    for (int32_t begin = 0, end = 0; begin < count; begin = end) {
      while (end < count && entries_[end].group == entries_[begin].group) ++end;
      std::fill(category_.begin() + begin, category_.begin() + end, Range{begin, end});
      gather_neighbours(by_index, entries_.data(), {begin, end});
    }
    const int strips = ceil_div(count, kStrip);
    bounds_.reset(count);
    strip_bounds_.reset(strips);
    reached_.resize(strips);
    Bounds strip = kEmpty;
    for (int32_t place = 0; place < count; ++place) {
      const Bounds& bounds = by_index[entries_[place].index];
      place_[entries_[place].index] = place;
      bounds_.set(place, bounds);
      if (place % kStrip == 0) strip = kEmpty;
      strip.include(bounds);
      strip_bounds_.set(place / kStrip, strip);
    }
  }

  bool holds(int32_t index) const { return place_[index] != kGone; }

  // Takes a box off, and with it those of its category that it overlaps by more than `threshold`.
  void keep(int32_t index, float threshold) {
    const Range category = category_[place_[index]];
    const Bounds bounds = boxes_.bounds(index);
    remove(index);
    const int first = category.begin / kStrip, last = ceil_div(category.end, kStrip);
    const int strips = strip_bounds_.find(bounds, first, last, reached_.data());
    poll_interrupt(last - first);
    for (int i = 0; i < strips; ++i) {
      const int64_t start = int64_t(reached_[i]) * kStrip;
      const Range places{std::max(start, category.begin), std::min(start + kStrip, category.end)};
      if (places.size() > 0) drop_within(places, index, bounds, threshold);
    }
  }

 private:
  static constexpr int32_t kGone = -1;

  void remove(int32_t index) { bounds_.set(std::exchange(place_[index], kGone), kAbsent); }

  void drop_within(Range places, int32_t index, const Bounds& bounds, float threshold) {
    int32_t near[kStrip];
    const int found = bounds_.find(bounds, places.begin, places.end, near);
    int count = 0;
    for (int i = 0; i < found; ++i) {
      if (near[i] >= places.begin && near[i] < places.end) near[count++] = entries_[near[i]].index;
    }
    poll_interrupt(kStrip + kPairCost * count);
    if (count == 0) return;
    double values[kStrip];
    boxes_.compare(index, near, count, values);
    for (int i = 0; i < count; ++i) {
      if (float(values[i]) > threshold) remove(near[i]);
    }
  }

  const Candidates& boxes_;
  std::vector<Entry> entries_;    // by place
  std::vector<int32_t> place_;    // by index
  std::vector<Range> category_;   // by place: the places of that box's category
  std::vector<int32_t> reached_;  // room for the strips that one box reaches
  BoundsList bounds_, strip_bounds_;
};

}  // namespace

std::vector<int64_t> nms(BoxFormat format, int32_t count, const double* boxes, const double* scores,
                         const int64_t* categories, float threshold, int64_t most) {
  assert(count <= kMostNmsBoxes && threshold >= 0 && threshold <= 1);
  std::vector<Entry> ranking(count);
  for (int32_t index = 0; index < count; ++index) {
    const bool is_nan = std::isnan(scores[index]);
    ranking[index] = {is_nan, is_nan ? 0 : -scores[index], index};
  }
  std::sort(ranking.begin(), ranking.end());

  const Candidates candidates(format, count, boxes);
  Shelf shelf(candidates, count, categories);
  std::vector<int64_t> kept;
  for (const Entry& entry : ranking) {
    if (int64_t(kept.size()) == most) break;
    if (!shelf.holds(entry.index)) continue;
    kept.push_back(entry.index);
    shelf.keep(entry.index, threshold);
  }
  return kept;
}

}  // namespace paddle_ext::cpu
