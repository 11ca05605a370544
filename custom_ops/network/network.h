// A stored graph, ready to run. Any number of threads may use one at once.
#pragma once

#include <list>
#include <mutex>

#include "network/plan.h"

namespace paddle_ext::network {

// Called after each step, by those who profile.
using Observer = void (*)(const char* label, double multiply_adds, double bytes, double seconds);

class Network {
 public:
  // Parses and packs. Throws BadArgument or TooLarge.
  Network(const std::string& text, const float* weights, int64_t weight_count)
      : graph_(Graph::parse(text, weight_count)), packed_(pack_weights(graph_, weights)) {}

  // Throws BadArgument or TooLarge.
  std::shared_ptr<const Plan> plan(const std::vector<Dims>& inputs) const;

 private:
  // OCR sees a new width on nearly every call, so only the latest few plans are kept.
  static constexpr size_t kMostPlans = 8;

  Graph graph_;
  std::vector<Packed> packed_;
  mutable std::mutex mutex_;
  mutable std::list<std::shared_ptr<const Plan>> plans_;  // the most recently used first
};

// The tensors are dense, of the plan's shapes, and `weights` holds what its network was made from.
void run(const Plan&, const float* weights, const std::vector<const float*>& inputs,
         const std::vector<float*>& outputs, Observer = nullptr);

}  // namespace paddle_ext::network
