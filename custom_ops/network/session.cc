#include "network/session.h"

#include <malloc.h>

#include <chrono>

#include "core/fork_safe_mutex.h"
#include "cpu/threads.h"
#include "network/passes/passes.h"

namespace paddle_ext::network {
namespace {

// malloc would keep the pages of all but the largest blocks.
void return_free_memory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace

// Takes a workspace off the session's list for one run.
class Session::Lease {
 public:
  explicit Lease(std::list<Workspace>& idle) : idle_(idle) {
    const std::lock_guard lock(fork_safe_mutex<Session>());
    if (idle.empty()) idle.emplace_back();
    held_.splice(held_.begin(), idle, idle.begin());
  }
  ~Lease() {
    const std::lock_guard lock(fork_safe_mutex<Session>());
    idle_.splice(idle_.begin(), held_);
  }
  Workspace& workspace() { return held_.front(); }

 private:
  std::list<Workspace>&idle_, held_;
};

void Session::Workspace::fit(const Plan& plan, int threads) {
  // Sizes that differ by less would only trade the memory for page faults.
  constexpr int64_t kSpareBytes = 32 << 20, kSpareFactor = 4;
  if (arena.size() > kSpareFactor * plan.arena_bytes + kSpareBytes) {
    *this = {};
    return_free_memory();
  }
  if (arena.size() < plan.arena_bytes) {
    arena = {};  // first, so that the two never add up
    arena = cpu::Bytes(plan.arena_bytes);
  }
  stacks.resize(threads);
  buffers.resize(plan.buffers.size());
}

Session::~Session() {
  idle_.clear();
  plans_.clear();
  model_.reset();
  return_free_memory();
}

std::shared_ptr<const Plan> Session::plan(const std::vector<Dims>& inputs) {
  std::unique_lock lock(fork_safe_mutex<Session>());
  const auto found = std::find_if(plans_.begin(), plans_.end(),
                                  [&](const auto& plan) { return plan->inputs == inputs; });
  if (found != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, found);
    return plans_.front();
  }
  lock.unlock();
  const auto made =
      std::make_shared<const Plan>(make_plan(chained(fused(with_shapes(model_->graph(), inputs)))));
  lock.lock();
  plans_.push_front(made);
  if (plans_.size() > kMostPlans) plans_.pop_back();
  return made;
}

void Session::run(const Plan& plan, const void* const* inputs, void* const* outputs,
                  Observer observer) {
  Lease lease(idle_);
  Workspace& space = lease.workspace();
  const int own_count = threads_;
  space.fit(plan, own_count > 0 ? own_count : cpu::thread_limit.load());
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    const Buffer& buffer = plan.buffers[i];
    const void* const start = buffer.home == Buffer::kInput    ? inputs[buffer.place]
                              : buffer.home == Buffer::kOutput ? outputs[buffer.place]
                              : buffer.home == Buffer::kWeights
                                  ? weights_.data + buffer.place
                                  : static_cast<const void*>(space.arena.as<char>() + buffer.place);
    space.buffers[i] = const_cast<void*>(start);  // no step writes to an input or to the weights
  }
  const cpu::Team team(space.stacks);
  using Clock = std::chrono::steady_clock;
  for (const Plan::Entry& step : plan.steps) {
    cpu::poll_interrupt(step.multiply_adds + step.bytes);
    const Clock::time_point start = observer ? Clock::now() : Clock::time_point();
    step.run(space.buffers);
    if (observer) {
      observer(step.label.c_str(), step.names.c_str(), step.multiply_adds, step.bytes,
               std::chrono::duration<double>(Clock::now() - start).count());
    }
  }
}

}  // namespace paddle_ext::network
