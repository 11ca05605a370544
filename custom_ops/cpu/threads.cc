#include "cpu/threads.h"

#include <pthread.h>

#include <algorithm>
#include <cassert>
#include <exception>
#include <thread>

#include "cpu/processor.h"

namespace paddle_ext::cpu {
namespace {

// Below this, waking a thread costs more than it saves.
constexpr double kOperationsPerThread = 2e5;

// A few milliseconds of vector code, or some tens of scalar code.
constexpr double kOperationsPerPoll = 1e8;

// Set while a pool thread helps another. Only that one can tell whether an interrupt is for it.
thread_local const std::atomic<bool>* helped_job_failed = nullptr;

// A forked child inherits the OpenMP pool without its threads, and libgomp would wait for them.
std::atomic<bool> pool_was_forked{false};

void stay_serial_after_fork() {
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { pool_was_forked = true; });
}

thread_local std::vector<ScratchStack>* team_stacks = nullptr;

}  // namespace

bool threads_were_lost() { return pool_was_forked; }

Team::Team(std::vector<ScratchStack>& stacks) {
  assert(!team_stacks && !stacks.empty());
  if (stacks.size() > 1) stay_serial_after_fork();  // the ops around ours start the same pool
  team_stacks = &stacks;
  ScratchStack::make_current(&stacks[0]);
}

Team::~Team() {
  team_stacks = nullptr;
  ScratchStack::make_current(nullptr);
}

int thread_count() {
  return pool_was_forked ? 1 : team_stacks ? team_stacks->size() : thread_limit.load();
}

void parallel_for(int64_t units, double operations, Callback<void(int64_t, int64_t)> body) {
  if (units == 0) return;
  const int threads = static_cast<int>(
      std::min({double(thread_count()), double(units), operations / kOperationsPerThread}));
  if (threads <= 1) return body(0, units);

  stay_serial_after_fork();
  const std::thread::id caller = std::this_thread::get_id();
  std::vector<ScratchStack>* const stacks = team_stacks;
  std::atomic<bool> failed{false};
  std::exception_ptr failure;
#pragma omp parallel for num_threads(threads) schedule(static)
  for (int part = 0; part < threads; ++part) {
    const bool helps = std::this_thread::get_id() != caller;
    if (helps) helped_job_failed = &failed;
    ScratchStack* const usual = ScratchStack::make_current(stacks ? &(*stacks)[part] : nullptr);
    try {
      body(units * part / threads, units * (part + 1) / threads);
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
    ScratchStack::make_current(usual);
    if (helps) helped_job_failed = nullptr;
  }
  if (failure) std::rethrow_exception(failure);
}

void in_parallel(int64_t units, double operations, Callback<void(Range)> body) {
  parallel_for(units, operations, [&body](int64_t begin, int64_t end) {
    [[maybe_unused]] const FlushDenormals flushing;
    body({begin, end});
  });
}

void stop_if_interrupted() {
  const auto source = interrupt_source.load();
  if (helped_job_failed ? helped_job_failed->load() : source && source()) throw Interrupted();
}

void poll_interrupt(double operations) {
  thread_local double since_last_poll = 0;
  if ((since_last_poll += operations) < kOperationsPerPoll) return;
  since_last_poll = 0;
  stop_if_interrupted();
}

}  // namespace paddle_ext::cpu
