// The latest plans of one graph. Any number of threads may use it at once.
#pragma once

#include <list>

#include "core/fork_safe_mutex.h"
#include "cpu/threads.h"
#include "network/passes/passes.h"
#include "network/plan.h"

namespace paddle_ext::network {

class Plans {
 public:
  // Throws BadArgument or TooLarge.
  std::shared_ptr<const Plan> get(const Graph& graph, const std::vector<Dims>& inputs) {
    std::unique_lock lock(fork_safe_mutex<Plans>());
    const auto found = std::find_if(plans_.begin(), plans_.end(),
                                    [&](const auto& plan) { return plan->inputs == inputs; });
    if (found != plans_.end()) {
      plans_.splice(plans_.begin(), plans_, found);
      return plans_.front();
    }
    lock.unlock();
    cpu::stop_if_interrupted();  // asking now lets the run see a Ctrl-C made while planning
    const auto made = std::make_shared<const Plan>(
        make_plan(chained(fused(with_saved_values(pruned(with_shapes(graph, inputs)))))));
    lock.lock();
    plans_.push_front(made);
    if (plans_.size() > std::max(kMost, kMostNodes / (graph.nodes.size() + 1))) plans_.pop_back();
    return made;
  }

 private:
  static constexpr size_t kMost = 8;  // OCR sees a new width on nearly every call
  // A small graph may keep more. In dygraph, one serves every layer of its kind.
  static constexpr size_t kMostNodes = 2048;

  std::list<std::shared_ptr<const Plan>> plans_;  // the most recently used first
};

}  // namespace paddle_ext::network
