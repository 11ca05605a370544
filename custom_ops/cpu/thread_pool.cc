#include "cpu/thread_pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <new>
#include <optional>

#include "core/fork_safe_mutex.h"
#include "cpu/context.h"

namespace paddle_ext::cpu {
namespace {

// Long enough to span the Python between two ops, since waking a thread takes as long as a layer.
constexpr std::chrono::microseconds kSpinTime{1000};
constexpr int kPausesBetweenYields = 64;

void pause_briefly() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

// How far a worker is with its part. A condition variable would not survive a fork.
class Progress {
 public:
  enum Stage { kIdle, kPosted, kWorking };

  void set(Stage stage) {
    stage_ = stage;
    if (sleepers_ > 0) futex(FUTEX_WAKE_PRIVATE, 2);  // the worker and its caller, at most
  }

  // The worker, to begin, and the caller, to take the part back, race for this. One wins.
  bool claim(Stage next) {
    int posted = kPosted;
    return stage_.compare_exchange_strong(posted, next);
  }

  void wait_for(Stage stage) {
    while (!spin_for(stage)) {
      ++sleepers_;
      if (const int seen = stage_; seen != stage) futex(FUTEX_WAIT_PRIVATE, seen);
      --sleepers_;
    }
  }

 private:
  // It yields, so that a thread of Paddle's which wants this core gets it at once.
  bool spin_for(Stage stage) const {
    using Clock = std::chrono::steady_clock;
    for (const auto deadline = Clock::now() + kSpinTime; Clock::now() < deadline; sched_yield()) {
      for (int i = 0; i < kPausesBetweenYields; ++i, pause_briefly()) {
        if (stage_ == stage) return true;
      }
    }
    return false;
  }

  void futex(int operation, int value) { syscall(SYS_futex, &stage_, operation, value, nullptr); }

  std::atomic<int> stage_{kIdle}, sleepers_{0};
};

struct Job {
  Callback<void(int)> task;
  std::fenv_t floating_point_mode{};
};

struct alignas(64) Worker {
  Progress progress;
  std::atomic<bool> is_hired{false};

  // Only the caller that has hired it writes these.
  bool has_thread = false;
  const Job* job = nullptr;
  int part = 0;
  Worker* next_hired = nullptr;
};

Worker workers[kMostThreads - 1];

std::optional<cpu_set_t> chosen_cores;
std::atomic<int> core_count{0};  // 0 until it is next needed

cpu_set_t cores_of_workers() {
  const std::lock_guard lock(fork_safe_mutex<Worker>());
  cpu_set_t of_main_thread{};  // not the caller's, which may be bound though the pool is shared
  sched_getaffinity(getpid(), sizeof of_main_thread, &of_main_thread);
  return chosen_cores.value_or(of_main_thread);
}

void* work(void* own) {
  for (Worker& worker = *static_cast<Worker*>(own);;) {
    worker.progress.wait_for(Progress::kPosted);
    if (!worker.progress.claim(Progress::kWorking)) continue;
    std::fesetenv(&worker.job->floating_point_mode);
    worker.job->task(worker.part);
    worker.progress.set(Progress::kIdle);
  }
}

// A forked child has none of its parent's threads.
void forget_workers() {
  for (Worker& worker : workers) new (&worker) Worker;
  core_count = 0;
}

[[maybe_unused]] const int kForksAreWatched = pthread_atfork(nullptr, nullptr, forget_workers);

// Returns false if the system refuses another thread.
bool start_thread(Worker& worker) {
  sigset_t all, usual;  // signals are the host's business, and a new thread inherits the mask
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &usual);
  pthread_t thread;
  const bool has_started = pthread_create(&thread, nullptr, work, &worker) == 0;
  pthread_sigmask(SIG_SETMASK, &usual, nullptr);
  if (!has_started) return false;
  const cpu_set_t cores = cores_of_workers();
  pthread_setaffinity_np(thread, sizeof cores, &cores);
  pthread_setname_np(thread, "paddle_ext");
  pthread_detach(thread);
  return true;
}

// However many callers there are, the pool has a worker for each core but one. Only a job that asks
// for more threads than that gets more.
int pool_size(int parts) {
  if (core_count == 0) {
    const cpu_set_t cores = cores_of_workers();
    core_count = CPU_COUNT(&cores);
  }
  return std::min(std::max(parts, core_count.load()), kMostThreads) - 1;
}

}  // namespace

void start_workers_on(const cpu_set_t& cores) {
  const std::lock_guard lock(fork_safe_mutex<Worker>());
  chosen_cores = cores;
  core_count = 0;
}

void run_on_pool(int parts, Callback<void(int)> task) {
  Job job{task};
  std::fegetenv(&job.floating_point_mode);
  // The same parts go to the same workers each time, whose caches still hold the last layer's rows.
  Worker* hired = nullptr;
  int next_part = 1;
  for (int i = 0, size = pool_size(parts); i < size && next_part < parts; ++i) {
    Worker& worker = workers[i];
    if (worker.is_hired.exchange(true, std::memory_order_acquire)) continue;
    if (!worker.has_thread && !(worker.has_thread = start_thread(worker))) {
      worker.is_hired.store(false, std::memory_order_release);
      break;
    }
    worker.job = &job;
    worker.part = next_part++;
    worker.next_hired = std::exchange(hired, &worker);
    worker.progress.set(Progress::kPosted);
  }
  task(0);
  while (next_part < parts) task(next_part++);
  for (Worker* worker = hired; worker; worker = worker->next_hired) {
    if (worker->progress.claim(Progress::kIdle)) task(worker->part);
  }
  while (hired) {
    hired->progress.wait_for(Progress::kIdle);
    std::exchange(hired, hired->next_hired)->is_hired.store(false, std::memory_order_release);
  }
}

}  // namespace paddle_ext::cpu
