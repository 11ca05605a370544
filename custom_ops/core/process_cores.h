// The cores that this process may use.
#pragma once

#include <dirent.h>
#include <sched.h>

#include <cstdlib>

namespace paddle_ext {

// Those of all its threads together. The calling thread's alone would not do: with KMP_AFFINITY or
// OMP_PROC_BIND set, Paddle's OpenMP binds that thread to a single core.
inline cpu_set_t cores_of_process() {
  cpu_set_t all{}, some;
  sched_getaffinity(0, sizeof all, &all);
  if (DIR* const threads = opendir("/proc/self/task")) {
    while (const dirent* thread = readdir(threads)) {
      if (sched_getaffinity(std::atoi(thread->d_name), sizeof some, &some) == 0)
        CPU_OR(&all, &all, &some);
    }
    closedir(threads);
  }
  return all;
}

}  // namespace paddle_ext
