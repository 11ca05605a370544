// Memory whose pages cost nothing until they are touched. It starts on a multiple of 8.
#pragma once

#include <cstdint>
#include <memory>

namespace paddle_ext {

class Mapping {
 public:
  Mapping() = default;
  // Read-only. Throws std::system_error, or BadArgument for what is no plain file.
  static Mapping of_file(const char* path);
  // Refers to the caller's bytes if they are aligned, and otherwise to a copy.
  static Mapping of_bytes(const void* bytes, int64_t size);
  static Mapping of_zeros(int64_t size);

  template <class T>
  T* as() const {
    return static_cast<T*>(data_.get());
  }
  int64_t size() const { return size_; }

  // Takes a part of a file out of the process's memory. It comes back if it is read again.
  void evict(const void* begin, const void* end) const;

 private:
  Mapping(int64_t size, int file);

  std::shared_ptr<void> data_;
  int64_t size_ = 0;
  bool is_of_a_file_ = false;
};

}  // namespace paddle_ext
