#include "cpu/boxes/nms.h"

#include <cassert>

#include "core/range.h"
#include "cpu/boxes/rotated_set.h"
#include "cpu/threads.h"

namespace paddle_ext::cpu {
namespace {

constexpr int kStrip = 256;
constexpr int kBlock = 16 * kStrip;  // places whose boxes stay in cache together
constexpr double kPairCost = 200;    // roughly, in scalar operations

float paddles_iou(const double* first, const double* second, float offset) {
  const auto corners = [](const double* n) {
    return Bounds{float(n[0]), float(n[1]), float(n[2]), float(n[3])};
  };
  const auto area = [=](const Bounds& box) {
    return (box.x1 - box.x0 + offset) * (box.y1 - box.y0 + offset);
  };
  const auto own_area = [&](const Bounds& box) {
    return box.x1 < box.x0 || box.y1 < box.y0 ? 0 : area(box);
  };
  const Bounds a = corners(first), b = corners(second);
  if (b.x0 > a.x1 || b.x1 < a.x0 || b.y0 > a.y1 || b.y1 < a.y0) return 0;
  const float shared = area(
      {std::max(a.x0, b.x0), std::max(a.y0, b.y0), std::min(a.x1, b.x1), std::min(a.y1, b.y1)});
  const float iou = shared / (own_area(a) + own_area(b) - shared);
  return std::isnan(iou) ? INFINITY : iou;
}

// Boxes of any format.
class Candidates {
 public:
  Candidates(BoxFormat format, int32_t count, const double* boxes, Overlap overlap)
      : options_{BoxMode::kIou, format, false},
        overlap_(overlap),
        boxes_(boxes),
        rotated_(options_) {
    if (options_.rotated()) rotated_.assign(boxes, count);
  }

  // kEmpty for a box that can neither drop another nor be dropped.
  Bounds bounds(int32_t index) const {
    if (options_.rotated()) return rotated_.is_finite(index) ? rotated_.bounds(index) : kEmpty;
    if (const double* n = boxes_ + 4 * int64_t(index); overlap_ != Overlap::kExact) {
      if (std::isnan(n[0] + n[1] + n[2] + n[3])) return kEverywhere;
      return {float(std::min(n[0], n[2])), float(std::min(n[1], n[3])), float(std::max(n[0], n[2])),
              float(std::max(n[1], n[3]))};
    }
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
    if (overlap_ != Overlap::kExact) {
      for (int i = 0; i < count; ++i) {
        values[i] = paddles_iou(boxes_ + 4 * int64_t(others[i]), boxes_ + 4 * int64_t(index),
                                overlap_ == Overlap::kPaddlesInPixels);
      }
      return;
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
  Overlap overlap_;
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

// A box at its place on the shelf.
struct Slot {
  Bounds bounds;
  int32_t index, rank;
  int32_t begin, end;  // the places of its category
};

// Orders some places so that each strip holds neighbours. It halves them at a strip's end, across
// whichever axis has room for more boxes side by side: lines of text lie in one tall column.
void gather_neighbours(Slot* slots, Range places) {
  const int64_t first = places.begin / kStrip, last = ceil_div(places.end, kStrip);
  if (last - first < 2) return;
  Bounds corners = kEmpty;
  double widths = 0, heights = 0;
  for (int64_t place = places.begin; place < places.end; ++place) {
    const Bounds& box = slots[place].bounds;
    if (!std::isfinite(box.x1 - box.x0 + box.y1 - box.y0)) continue;
    corners.include({box.x0, box.y0, box.x0, box.y0});
    widths += box.x1 - box.x0, heights += box.y1 - box.y0;
  }
  const bool is_tall = (corners.y1 - corners.y0) * widths > (corners.x1 - corners.x0) * heights;
  const auto edge = is_tall ? &Bounds::y0 : &Bounds::x0;
  const int64_t middle = (first + last) / 2 * kStrip;
  std::nth_element(slots + places.begin, slots + middle, slots + places.end,
                   [=](const Slot& a, const Slot& b) { return a.bounds.*edge < b.bounds.*edge; });
  gather_neighbours(slots, {places.begin, middle});
  gather_neighbours(slots, {middle, places.end});
}

enum class Verdict : uint8_t { kOpen, kKept, kDropped };

class Shelf {
 public:
  Shelf(const Candidates& boxes, const std::vector<Entry>& ranking, const int64_t* categories,
        float threshold)
      : boxes_(boxes),
        threshold_(threshold),
        slots_(ranking.size()),
        place_(ranking.size()),
        verdict_(ranking.size()) {
    const int32_t count = ranking.size();
    std::vector<int32_t> rank_of(count);
    for (int32_t rank = 0; rank < count; ++rank) rank_of[ranking[rank].index] = rank;
    std::vector<Entry> by_category(categories ? count : 0);
    for (int32_t index = 0; categories && index < count; ++index)
      by_category[index] = {categories[index], 0, index};
    std::sort(by_category.begin(), by_category.end());
    for (int32_t begin = 0, end = categories ? 0 : count; begin < count; begin = end) {
      while (end < count && by_category[end].group == by_category[begin].group) ++end;
      for (int32_t place = begin; place < end; ++place) {
        const int32_t index = categories ? by_category[place].index : place;
        slots_[place] = {boxes.bounds(index), index, rank_of[index], begin, end};
      }
      gather_neighbours(slots_.data(), {begin, end});
    }
    strips_.resize(ceil_div(count, kStrip));
    reached_.resize(strips_.size());
    bounds_.reset(count), strip_bounds_.reset(strips_.size());
    for (int32_t place = 0; place < count; ++place) {
      place_[slots_[place].rank] = place;
      bounds_.set(place, slots_[place].bounds);
      strips_[place / kStrip].bounds.include(slots_[place].bounds);
    }
    for (size_t i = 0; i < strips_.size(); ++i) strip_bounds_.set(i, strips_[i].bounds);
  }

  // Taking boxes in the order of their scores jumps about the shelf, and on a large one misses the
  // cache at each box. This decides most boxes beforehand, a block of neighbours at a time.
  void decide_by_blocks() {
    std::vector<int32_t> order(place_.size()), filled(ceil_div(place_.size(), kBlock));
    for (int32_t place : place_) order[place / kBlock * kBlock + filled[place / kBlock]++] = place;
    for (int32_t place : order) decide(place);
  }

  // Call it in the order of rank: every better box must already be decided.
  bool keeps(int32_t rank) {
    decide(place_[rank]);
    return verdict_[place_[rank]] == Verdict::kKept;
  }

 private:
  struct Strip {
    Bounds bounds = kEmpty;
    Range neighbours{0, 0};  // the strips that it may meet; empty until they are needed
  };

  void settle(int32_t place, Verdict verdict) {
    verdict_[place] = verdict, bounds_.set(place, kAbsent);
  }

  // Keeps an open box and drops those that it overlaps too much, unless a better one that is still
  // open reaches it.
  void decide(int32_t place) {
    if (verdict_[place] != Verdict::kOpen) return;
    const Slot& box = slots_[place];
    if (!collect(place)) return;
    settle(place, Verdict::kKept);
    for_each_block({0, int64_t(near_places_.size())}, kStrip, [&](Range some) {
      poll_interrupt(kPairCost * some.size());
      double values[kStrip];
      boxes_.compare(box.index, &near_indices_[some.begin], some.size(), values);
      for (int i = 0; i < some.size(); ++i) {
        if (float(values[i]) > threshold_) settle(near_places_[some.begin + i], Verdict::kDropped);
      }
    });
  }

  // Writes to reached_ which of some strips meet `bounds`, and returns how many.
  int find_strips(const Bounds& bounds, Range among) {
    poll_interrupt(among.size());
    return strip_bounds_.find(bounds, among.begin, among.end, reached_.data());
  }

  Range neighbours_of(int64_t number) {
    Strip& strip = strips_[number];
    if (strip.neighbours.size() > 0) return strip.neighbours;
    const Slot &first = slots_[number * kStrip],
               &last = slots_[std::min<int64_t>((number + 1) * kStrip, slots_.size()) - 1];
    const int found = find_strips(strip.bounds, {first.begin / kStrip, ceil_div(last.end, kStrip)});
    Range span{number, number + 1};
    for (int i = 0; i < found; ++i)
      span = {std::min<int64_t>(span.begin, reached_[i]),
              std::max<int64_t>(span.end, reached_[i] + 1)};
    return strip.neighbours = span;
  }

  // Lists the other open boxes of its category that a box reaches. It stops, and returns false, at
  // a better one.
  bool collect(int32_t place) {
    const Slot& box = slots_[place];
    near_places_.clear(), near_indices_.clear();
    const Range around = neighbours_of(place / kStrip);
    const int strips = find_strips(box.bounds, {std::max<int64_t>(around.begin, box.begin / kStrip),
                                                std::min(around.end, ceil_div(box.end, kStrip))});
    for (int i = 0; i < strips; ++i) {
      const int32_t begin = std::max(reached_[i] * kStrip, box.begin),
                    end = std::min((reached_[i] + 1) * kStrip, box.end);
      if (begin >= end) continue;
      poll_interrupt(kStrip);
      int32_t near[kStrip];
      const int found = bounds_.find(box.bounds, begin, end, near);
      for (int j = 0; j < found; ++j) {
        if (near[j] < begin || near[j] >= end || near[j] == place) continue;
        if (slots_[near[j]].rank < box.rank) return false;
        near_places_.push_back(near[j]), near_indices_.push_back(slots_[near[j]].index);
      }
    }
    return true;
  }

  const Candidates& boxes_;
  float threshold_;
  std::vector<Slot> slots_;       // by place
  std::vector<int32_t> place_;    // by rank
  std::vector<Verdict> verdict_;  // by place
  std::vector<Strip> strips_;
  BoundsList bounds_, strip_bounds_;  // of the open boxes, and of the strips
  std::vector<int32_t> reached_, near_places_, near_indices_;  // room for one box's search
};

}  // namespace

std::vector<int64_t> nms(BoxFormat format, int32_t count, const double* boxes, const double* scores,
                         const int64_t* categories, float threshold, int64_t most,
                         Overlap overlap) {
  assert(count <= kMostNmsBoxes && threshold >= 0);
  std::vector<Entry> ranking(count);
  for (int32_t index = 0; index < count; ++index) {
    const bool is_nan = std::isnan(scores[index]);
    ranking[index] = {is_nan, is_nan ? 0 : -scores[index], index};
  }
  std::sort(ranking.begin(), ranking.end());

  const Candidates candidates(format, count, boxes, overlap);
  Shelf shelf(candidates, ranking, categories, threshold);
  if (count > kBlock && most > count / 4)
    shelf.decide_by_blocks();  // a few are found sooner by rank
  std::vector<int64_t> kept;
  for (int32_t rank = 0; rank < count && int64_t(kept.size()) != most; ++rank) {
    if (shelf.keeps(rank)) kept.push_back(ranking[rank].index);
  }
  return kept;
}

}  // namespace paddle_ext::cpu
