#include "network/network.h"

#include <chrono>

#include "cpu/threads.h"

namespace paddle_ext::network {

std::shared_ptr<const Plan> Network::plan(const std::vector<Dims>& inputs) const {
  std::unique_lock lock(mutex_);
  const auto found = std::find_if(plans_.begin(), plans_.end(),
                                  [&](const auto& plan) { return plan->inputs == inputs; });
  if (found != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, found);
    return plans_.front();
  }
  lock.unlock();
  const auto made = std::make_shared<const Plan>(make_plan(graph_, packed_, inputs));
  lock.lock();
  plans_.push_front(made);
  if (plans_.size() > kMostPlans) plans_.pop_back();
  return made;
}

void run(const Plan& plan, const float* weights, const std::vector<const float*>& inputs,
         const std::vector<float*>& outputs, Observer observer) {
  auto* const arena =
      static_cast<float*>(cpu::scratch_bytes(cpu::Slot::kArena, plan.arena_size * sizeof(float)));
  Buffers buffers;
  buffers.reserve(plan.buffers.size());
  for (const Buffer& buffer : plan.buffers) {
    // No step writes to an input or to the weights.
    buffers.push_back(buffer.home == Buffer::kInput     ? const_cast<float*>(inputs[buffer.place])
                      : buffer.home == Buffer::kWeights ? const_cast<float*>(weights) + buffer.place
                      : buffer.home == Buffer::kOutput  ? outputs[buffer.place]
                                                        : arena + buffer.place);
  }
  using Clock = std::chrono::steady_clock;
  for (const Plan::Entry& step : plan.steps) {
    const Clock::time_point start = observer ? Clock::now() : Clock::time_point();
    step.run(buffers);
    if (observer)
      observer(step.label.c_str(), step.multiply_adds, step.bytes,
               std::chrono::duration<double>(Clock::now() - start).count());
  }
}

}  // namespace paddle_ext::network
