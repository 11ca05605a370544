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

// Takes an interpreter off the session's list for one run.
class Session::Lease {
 public:
  explicit Lease(Session& session) : idle_(session.idle_) {
    {
      const std::lock_guard lock(fork_safe_mutex<Session>());
      if (!idle_.empty()) held_.splice(held_.begin(), idle_, idle_.begin());
    }
    if (held_.empty()) held_.emplace_back(*session.model_, session.constants_, session.plans_);
  }
  ~Lease() {
    if (interpreter().is_oversized()) {
      held_.clear();
      return_free_memory();
    }
    const std::lock_guard lock(fork_safe_mutex<Session>());
    idle_.splice(idle_.begin(), held_);
  }
  Interpreter& interpreter() { return held_.front(); }

 private:
  std::list<Interpreter>&idle_, held_;
};

Session::Session(std::shared_ptr<const Model> model, const float* constants)
    : constants_(constants),
      instruction_set_(&cpu::active_set()),
      model_(std::move(model)),
      plans_(model_->program().stages.size()) {}

Session::~Session() {
  idle_.clear();
  plans_.clear();
  model_.reset();
  return_free_memory();
}

void Session::release_scratch() {
  {
    std::list<Interpreter> unused;  // it dies after the lock is released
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

void Session::run(const std::vector<Dims>& shapes, const void* const* inputs, Allocate allocate) {
  const cpu::Scope scope(context());
  try {
    Lease(*this).interpreter().run(shapes, inputs, allocate);
  } catch (const BadArgument& error) {
    throw BadArgument(message(error.what(), "; the inputs have shapes ", shapes));
  }
}

}  // namespace paddle_ext::network
