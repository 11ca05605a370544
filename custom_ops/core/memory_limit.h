// How much memory this process may use.
#pragma once

#include <string>

namespace paddle_ext {

// The least memory limit of the process's control group and of those above it, in either version of
// cgroups; infinity without one. `root` is put before /proc and /sys.
double cgroup_memory_limit(const std::string& root = "");

// The machine's memory, or that limit when it is lower.
double host_memory_bytes();

}  // namespace paddle_ext
