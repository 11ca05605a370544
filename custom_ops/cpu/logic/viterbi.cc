#include "cpu/logic/viterbi.h"

#include <cmath>

#include "cpu/scratch.h"
#include "cpu/threads.h"

namespace paddle_ext::cpu {

float viterbi(const float* emissions, const float* transitions, Extent extent, bool has_ends,
              int64_t* path) {
  constexpr float kNoStart = -1e4;
  const auto [steps, tags] = extent;
  const Scratch<float> scores(tags), next(tags);
  const Scratch<int32_t> sources(steps * tags);
  for (int64_t tag = 0; tag < tags; ++tag) scores[tag] = has_ends && tag + 1 < tags ? kNoStart : 0;
  for (int64_t step = 0; step < steps; ++step, emissions += tags) {
    poll_interrupt(double(tags) * tags);
    int32_t* const source = &sources[step * tags];
    const bool has_past = step > 0 || has_ends;
    std::fill_n(source, tags, 0), std::fill_n(next.data(), tags, has_past ? -INFINITY : 0);
    for (int32_t from = 0; has_past && from < tags; ++from) {
      for (int64_t to = 0; to < tags; ++to) {
        const float score = scores[from] + transitions[from * tags + to];
        if (score > next[to]) next[to] = score, source[to] = from;
      }
    }
    for (int64_t tag = 0; tag < tags; ++tag) scores[tag] = next[tag] + emissions[tag];
  }
  for (int64_t tag = 0; has_ends && steps > 0 && tag < tags; ++tag)
    scores[tag] += transitions[(tags - 2) * tags + tag];
  const int64_t best = std::max_element(scores.data(), scores.data() + tags) - scores.data();
  for (int64_t step = steps, tag = best; step-- > 0; tag = sources[step * tags + tag])
    path[step] = tag;
  return scores[best];
}

}  // namespace paddle_ext::cpu
