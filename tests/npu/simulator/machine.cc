#include "machine.h"

#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

namespace sim {
namespace {

struct State {
  std::recursive_mutex mutex;
  std::map<const char*, std::pair<int, size_t>> allocations;
  std::vector<std::function<void()>> pending;
  std::map<std::string, std::string> settings{{"chip", "Ascend910B3"}};
  std::map<std::string, long> counters;
};

// Never destroyed: Paddle frees device memory while the process exits.
State& state = *new State;
thread_local std::string error;

}  // namespace

int& current_device() {
  thread_local int device = 0;
  return device;
}

void* allocate(int device, size_t bytes) {
  const std::lock_guard lock(state.mutex);
  void* memory = nullptr;
  if (bytes > size_t{1} << 32 || posix_memalign(&memory, 512, bytes) != 0) return nullptr;
  std::memset(memory, 0xff, bytes);  // NaN, to show up whatever is read before it is written
  state.allocations[static_cast<char*>(memory)] = {device, bytes};
  return memory;
}

void release(void* memory) {
  const std::lock_guard lock(state.mutex);
  drain();
  state.allocations.erase(static_cast<char*>(memory));
  std::free(memory);
}

bool owns(int device, const void* memory, size_t bytes) {
  const std::lock_guard lock(state.mutex);
  const auto* first = static_cast<const char*>(memory);
  auto after = state.allocations.upper_bound(first);
  if (after == state.allocations.begin()) return false;
  const auto& [base, where] = *--after;
  return where.first == device && first + bytes <= base + where.second;
}

void enqueue(std::function<void()> work) {
  const std::lock_guard lock(state.mutex);
  state.pending.push_back(std::move(work));
  count("pending");
  if (setting("defer").empty()) drain();
}

void drain() {
  const std::lock_guard lock(state.mutex);
  for (const auto& work : std::exchange(state.pending, {})) work();
  state.counters["pending"] = 0;
}

std::string setting(const std::string& name) {
  const std::lock_guard lock(state.mutex);
  return state.settings[name];
}

void count(const std::string& counter, long amount) {
  const std::lock_guard lock(state.mutex);
  state.counters[counter] += amount;
}

int enter(const std::string& function) {
  const std::lock_guard lock(state.mutex);
  const std::string call = function + "#" + std::to_string(++state.counters[function]);
  return setting("fail") == call
             ? fail(std::stoi(setting("status")), "injected 100% fault in " + call)
             : 0;
}

int fail(int status, const std::string& text) {
  error = text;
  return status;
}

const char* take_error() {
  thread_local std::string taken;
  taken = std::exchange(error, {});
  return taken.empty() ? nullptr : taken.c_str();
}

extern "C" void sim_set(const char* name, const char* value) {
  const std::lock_guard lock(state.mutex);
  state.settings[name] = value;
}

extern "C" int sim_current_device() { return current_device(); }

extern "C" long sim_count(const char* counter) {
  const std::lock_guard lock(state.mutex);
  return state.counters[counter];
}

}  // namespace sim
