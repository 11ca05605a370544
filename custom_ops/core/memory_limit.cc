#include "core/memory_limit.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>

namespace paddle_ext {
namespace {

// The least number in `file`, from `group` up to the top. A container may mount its own group as
// the top, and then the folders below are missing.
double least_above(const std::string& mount, std::string group, const char* file) {
  for (double least = INFINITY;; group.erase(group.rfind('/'))) {
    if (double limit; std::ifstream(mount + group + "/" + file) >> limit)
      least = std::min(least, limit);
    if (group.find('/') == std::string::npos) return least;
  }
}

}  // namespace

double cgroup_memory_limit(const std::string& root) {
  std::string group_v1, group_v2;
  std::ifstream memberships(root + "/proc/self/cgroup");
  // Each line is number:controllers:group, and version 2 names no controllers.
  for (std::string number, controllers, group; getline(memberships, number, ':') &&
                                               getline(memberships, controllers, ':') &&
                                               getline(memberships, group);) {
    if (controllers.empty()) group_v2 = group;
    if (("," + controllers + ",").find(",memory,") != std::string::npos) group_v1 = group;
  }
  return std::min(least_above(root + "/sys/fs/cgroup", group_v2, "memory.max"),
                  least_above(root + "/sys/fs/cgroup/memory", group_v1, "memory.limit_in_bytes"));
}

double host_memory_bytes() {
  static const double bytes =
      std::min(double(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE), cgroup_memory_limit());
  return bytes;
}

}  // namespace paddle_ext
