#include "core/mapping.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <system_error>

#include "core/error.h"

namespace paddle_ext {
namespace {

constexpr int kNoFile = -1;

void check_call(bool has_succeeded, const std::string& what) {
  if (!has_succeeded) throw std::system_error(errno, std::generic_category(), what);
}

struct OpenFile {
  int descriptor;
  ~OpenFile() { close(descriptor); }
};

}  // namespace

Mapping::Mapping(int64_t size, int file) : size_(size), is_of_a_file_(file != kNoFile) {
  if (size == 0) return;
  void* const start = is_of_a_file_ ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0)
                                    : mmap(nullptr, size, PROT_READ | PROT_WRITE,
                                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, kNoFile, 0);
  check_call(start != MAP_FAILED, message("cannot map ", size, " bytes"));
  if (!is_of_a_file_) madvise(start, size, MADV_NOHUGEPAGE);  // or one byte would cost 2 MiB
  data_.reset(start, [size](void* start) { munmap(start, size); });
}

Mapping Mapping::of_file(const char* path) {
  const std::string failure = message("cannot open ", path);
  const OpenFile file{open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};  // a pipe would wait
  struct stat facts;
  check_call(file.descriptor >= 0 && fstat(file.descriptor, &facts) == 0, failure);
  require(S_ISREG(facts.st_mode), failure, ": it is not a file");
  return Mapping(facts.st_size, file.descriptor);
}

Mapping Mapping::of_bytes(const void* bytes, int64_t size) {
  Mapping mapping;
  if (reinterpret_cast<uintptr_t>(bytes) % 8 == 0) {
    mapping.data_.reset(const_cast<void*>(bytes), [](void*) {});
    mapping.size_ = size;
  } else if (size > 0) {
    mapping = of_zeros(size);
    std::memcpy(mapping.as<void>(), bytes, size);
  }
  return mapping;
}

Mapping Mapping::of_zeros(int64_t size) { return Mapping(size, kNoFile); }

void Mapping::evict(const void* begin, const void* end) const {
  if (!is_of_a_file_) return;
  // Linux maps the pages around one that is read, too.
  constexpr int64_t kAround = 2 << 20;
  const int64_t first = (static_cast<const char*>(begin) - as<char>()) / kAround * kAround;
  madvise(as<char>() + first, static_cast<const char*>(end) - as<char>() - first, MADV_DONTNEED);
}

}  // namespace paddle_ext
