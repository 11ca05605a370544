// Working memory that is kept between calls, since fresh pages cost more than a small convolution.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <vector>

namespace paddle_ext::cpu {

// Uninitialised memory that starts on a cache line.
class Bytes {
 public:
  Bytes() = default;
  explicit Bytes(int64_t size);

  template <class T>
  T* as() const {
    return static_cast<T*>(data_.get());
  }
  int64_t size() const { return size_; }
  // The caller must then give it to free().
  void* release() { return data_.release(); }

 private:
  struct Free {
    void operator()(void* data) const { std::free(data); }
  };
  std::unique_ptr<void, Free> data_;
  int64_t size_ = 0;
};

// The blocks that one thread borrows, one inside another. Each grows to the most asked of it.
class ScratchStack {
 public:
  // This thread's own, unless its Scope lends it one.
  static ScratchStack& current();

  void* push(int64_t bytes);
  void pop() { --depth_; }

 private:
  std::vector<Bytes> blocks_;
  size_t depth_ = 0;
};

// Borrows room for `count` items until the end of its scope. No two that are alive overlap.
template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t count)
      : stack_(ScratchStack::current()), data_(static_cast<T*>(stack_.push(count * sizeof(T)))) {}
  Scratch(const Scratch&) = delete;
  ~Scratch() { stack_.pop(); }

  T* data() const { return data_; }
  T& operator[](int64_t index) const { return data_[index]; }

 private:
  ScratchStack& stack_;
  T* data_;
};

}  // namespace paddle_ext::cpu
