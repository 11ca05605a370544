// The state of the simulated machine, shared by its Paddle plugin and its stand-in CANN libraries.
// Nothing in this folder includes or links any part of the product.
#pragma once

#include <functional>
#include <string>

namespace sim {

constexpr int kDevices = 2;

// What Paddle holds as a stream, and CANN as an aclrtStream.
struct Stream {
  int device;
};

int& current_device();  // of this thread

void* allocate(int device, size_t bytes);
void release(void* memory);
bool owns(int device, const void* memory, size_t bytes);

// Runs the work now, or at the next drain when the setting "defer" is on.
void enqueue(std::function<void()> work);
void drain();

std::string setting(const std::string& name);
void count(const std::string& counter, long amount = 1);

// Counts a call. Returns the status to fail it with, when the setting "fail" names this call as
// "<function>#<its count>", and otherwise 0.
int enter(const std::string& function);

// Leaves a message for aclGetRecentErrMsg on this thread, and returns `status`.
int fail(int status, const std::string& text);
const char* take_error();

}  // namespace sim
