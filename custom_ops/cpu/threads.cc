#include "cpu/threads.h"

#include <algorithm>
#include <chrono>
#include <exception>
#include <thread>

#include "core/error.h"
#include "cpu/processor.h"
#include "cpu/thread_pool.h"

namespace paddle_ext::cpu {
namespace {

// Below this, waking a thread costs more than it saves.
constexpr double kOperationsPerThread = 2e5;

// Smaller chunks let a fast thread relieve a slow one, but each repeats a kernel's preparation,
// such as packing its input. So only long jobs are cut finer than one chunk a thread.
constexpr double kOperationsPerChunk = 2.5e8;
constexpr double kMostChunksPerThread = 4;

// A few milliseconds of vector code, or some tens of scalar code.
constexpr double kOperationsPerPoll = 1e8;

void time_chunks(int64_t items, int threads, int chunks, Callback<void(int64_t, int64_t)> body) {
  using Clock = std::chrono::steady_clock;
  Context alone = context();
  alone.threads = 1;
  const Scope scope(alone, lent_stacks());
  for (int chunk = 0; chunk < chunks; ++chunk) {
    const Clock::time_point start = Clock::now();
    body(items * chunk / chunks, items * (chunk + 1) / chunks);
    const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
    alone.diagnostics.log_step(
        message("chunk\t", chunk, " ", threads, "\t0\t0\t", seconds, "\n").c_str());
  }
}

}  // namespace

void parallel_for(int64_t items, double operations, Callback<void(int64_t, int64_t)> body) {
  if (items == 0) return;
  const Context callers = context();
  const int threads =
      std::min({double(callers.threads), double(items), operations / kOperationsPerThread});
  if (threads <= 1) return body(0, items);

  const double most_chunks = std::min(operations / kOperationsPerChunk, double(items));
  const int chunks = threads * int(std::clamp(most_chunks / threads, 1.0, kMostChunksPerThread));
  if (callers.diagnostics.times_chunks && callers.diagnostics.log_step)
    return time_chunks(items, threads, chunks, body);
  const std::thread::id caller = std::this_thread::get_id();
  ScratchStack* const stacks = lent_stacks();
  std::atomic<int64_t> next_chunk{threads};
  std::atomic<bool> has_failed{false};
  std::exception_ptr failure;
  run_on_pool(threads, [&](int part) {
    Context own = callers;
    own.threads = 1;
    // Only the caller can tell whether a Ctrl-C is meant for it. Workers stop when it has.
    if (std::this_thread::get_id() != caller) {
      own.cancellation = {[](void* flag) { return static_cast<std::atomic<bool>*>(flag)->load(); },
                          &has_failed};
    }
    const Scope scope(own, stacks ? stacks + part : nullptr);
    try {
      for (int64_t chunk = part; chunk < chunks && !has_failed; chunk = next_chunk++)
        body(items * chunk / chunks, items * (chunk + 1) / chunks);
    } catch (...) {
      if (!has_failed.exchange(true)) failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

void in_parallel(int64_t items, double operations, Callback<void(Range)> body) {
  parallel_for(items, operations, [&body](int64_t begin, int64_t end) {
    [[maybe_unused]] const FlushDenormals flushing;
    body({begin, end});
  });
}

void stop_if_interrupted() {
  const auto [is_requested, data] = context().cancellation;
  if (is_requested && is_requested(data)) throw Interrupted();
}

void poll_interrupt(double operations) {
  thread_local double since_last_poll = 0;
  if ((since_last_poll += operations) < kOperationsPerPoll) return;
  since_last_poll = 0;
  stop_if_interrupted();
}

}  // namespace paddle_ext::cpu
