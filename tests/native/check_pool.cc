// Stresses parallel_for. Plain variables cross threads here, so ThreadSanitizer sees any missing
// synchronisation.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cassert>
#include <cfenv>
#include <cstdio>
#include <random>
#include <thread>

#include "contexts.h"
#include "cpu/threads.h"

extern "C" const char* __tsan_default_options() { return "die_after_fork=0:halt_on_error=1"; }

namespace {

using namespace paddle_ext;

constexpr double kMuchWork = 1e12;

// Each item runs once, under its caller's context and rounding, with workers awake or asleep.
void run_jobs(int seed) {
  std::mt19937 random(seed);
  const int rounding = seed % 2 ? FE_UPWARD : FE_TONEAREST;
  std::fesetround(rounding);
  for (int job = 0; job < 1500; ++job) {
    const cpu::Context context = context_with(seed % 2 ? "baseline" : "avx2", 1 + random() % 5);
    const cpu::Scope scope(context);
    std::vector<int> visits(random() % 40);
    const bool is_slow = job % 50 == 0;
    cpu::parallel_for(visits.size(), kMuchWork, [&](int64_t begin, int64_t end) {
      assert(&cpu::active_set() == context.instruction_set && std::fegetround() == rounding);
      if (is_slow) usleep(begin * 100);
      cpu::parallel_for(end - begin, kMuchWork, [&](int64_t first, int64_t last) {
        for (int64_t i = first; i < last; ++i) ++visits[begin + i];
      });
    });
    assert(std::count(visits.begin(), visits.end(), 1) == int64_t(visits.size()));
    if (job % 100 == 0) usleep(3000);
  }
}

// It ends only if all the parts run at once.
template <class Body>
void together(int count, const Body& body) {
  std::atomic<int> arrived{0};
  cpu::parallel_for(count, kMuchWork, [&](int64_t part, int64_t) {
    for (++arrived; arrived < count;) std::this_thread::yield();
    body(part);
  });
}

template <class Error, class Body>
bool throws(const Body& body) {
  try {
    together(4, body);
  } catch (const Error&) {
    return true;
  }
  return false;
}

void check_failures() {
  cpu::Context context = context_with("baseline", 4);
  context.cancellation.is_requested = [](void*) { return gettid() == getpid(); };
  const cpu::Scope scope(context);
  assert(throws<std::range_error>([](int part) {
    if (part == 3) throw std::range_error("in a worker");
  }));
  assert(throws<cpu::Interrupted>([](int) {
    for (;;) cpu::stop_if_interrupted();
  }));
}

void check_fork() {
  const cpu::Scope scope(context_with("baseline", 3));
  if (fork() == 0) alarm(60), together(3, [](int) {}), _exit(0);
  int status = -1;
  wait(&status);
  assert(status == 0);
}

}  // namespace

int main() {
  alarm(200);
  std::vector<std::thread> callers;
  for (int seed = 0; seed < 4; ++seed) callers.emplace_back(run_jobs, seed);
  for (std::thread& caller : callers) caller.join();
  check_failures();
  check_fork();
  std::puts("ok");
}
