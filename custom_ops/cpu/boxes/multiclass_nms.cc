#include "cpu/boxes/multiclass_nms.h"

#include "cpu/boxes/nms.h"
#include "cpu/threads.h"

namespace paddle_ext::cpu {
namespace {

struct Candidate {
  float score;
  int32_t label, row;

  bool operator<(const Candidate& b) const {
    return score != b.score ? score > b.score : label != b.label ? label < b.label : row < b.row;
  }
};

using Candidates = std::vector<Candidate>;

// Moves them to the front, in no order.
void select_best(Candidates& all, size_t count) {
  if (count < all.size()) std::nth_element(all.begin(), all.begin() + count, all.end());
}

Candidates best_of_each_class(const MulticlassNms& rules, const float* scores, Extent extent) {
  std::vector<Candidates> by_class(extent.rows > 0 ? extent.columns : 0);
  for (int32_t row = 0; row < extent.rows; ++row, scores += extent.columns) {
    poll_interrupt(extent.columns);
    for (int32_t label = 0; label < extent.columns; ++label) {
      if (scores[label] > rules.score_threshold && label != rules.background)
        by_class[label].push_back({scores[label], label, row});
    }
  }
  Candidates all;
  for (Candidates& own : by_class) {
    const size_t count = std::min<size_t>(rules.candidates, own.size());
    select_best(own, count);
    all.insert(all.end(), own.begin(), own.begin() + count);
  }
  return all;
}

}  // namespace

// No box is dropped for a worse one. So NMS of the best few gives the start of the whole answer,
// and that is usually all that is wanted.
std::vector<int64_t> MulticlassNms::operator()(const float* boxes, bool has_a_box_for_each_class,
                                               const float* scores, Extent extent) const {
  constexpr size_t kGrowth = 4;
  Candidates all = best_of_each_class(*this, scores, extent);
  const auto place_of = [&](const Candidate& c) { return c.row * extent.columns + c.label; };
  const size_t wanted = std::min<size_t>(most, all.size());
  std::vector<int64_t> kept;
  for (size_t count = wanted, tried = 0; kept.size() < wanted && tried < all.size();) {
    tried = count = std::min(kGrowth * count, all.size());
    select_best(all, count);
    std::sort(all.begin(), all.begin() + count);
    std::vector<double> corners, ranked;
    std::vector<int64_t> labels;
    for (size_t i = 0; i < count; ++i) {
      const float* box = boxes + 4 * (has_a_box_for_each_class ? place_of(all[i]) : all[i].row);
      corners.insert(corners.end(), box, box + 4);
      ranked.push_back(all[i].score), labels.push_back(all[i].label);
    }
    kept = nms(BoxFormat::kXyxy, count, corners.data(), ranked.data(), labels.data(), iou_threshold,
               wanted, pixel_offset ? Overlap::kPaddlesInPixels : Overlap::kPaddles);
  }
  std::sort(kept.begin(), kept.end(), [&](int64_t a, int64_t b) {
    return std::pair(all[a].label, orders_by_row ? all[a].row : a) <
           std::pair(all[b].label, orders_by_row ? all[b].row : b);
  });
  for (int64_t& index : kept) index = place_of(all[index]);
  return kept;
}

}  // namespace paddle_ext::cpu
