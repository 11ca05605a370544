#include "network/session.h"

#include <malloc.h>

#include "core/fork_safe_mutex.h"
#include "cpu/threads.h"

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
}

Session::Session(std::shared_ptr<const Model> model, const float* constants)
    : constants_(constants), instruction_set_(&cpu::active_set()), model_(std::move(model)) {}

Session::~Session() {
  idle_.clear();
  plans_ = {};
  model_.reset();
  return_free_memory();
}

void Session::release_scratch() {
  {
    std::list<Workspace> unused;  // it dies after the lock is released
    const std::lock_guard lock(fork_safe_mutex<Session>());
    unused.swap(idle_);
  }
  return_free_memory();
}

cpu::Context Session::context() const {
  cpu::Context context = cpu::context();
  context.instruction_set = instruction_set_;
  if (const int threads = threads_; threads > 0) context.threads = threads;
  return context;
}

std::shared_ptr<const Plan> Session::plan(const std::vector<Dims>& inputs) {
  const cpu::Scope scope(context());
  return plans_.get(model_->graph(), inputs);
}

void Session::run(const Plan& plan, const void* const* inputs, void* const* outputs) {
  Lease lease(idle_);
  Workspace& space = lease.workspace();
  const cpu::Context own = context();
  space.fit(plan, own.threads);
  plan.locate({inputs, outputs, constants_, space.arena.as<char>(), nullptr}, space.buffers);
  const cpu::Scope scope(own, space.stacks.data());
  plan.run({0, int64_t(plan.steps.size())}, space.buffers);
}

}  // namespace paddle_ext::network
