// The layer's use of the CUDA driver. Its context is current only inside these classes, so the library finds
// each thread without one.
#pragma once

#include <mutex>
#include <span>

#include "range.hpp"

namespace mirror {

// Reads MIRROR_MEMORY.
void open_gpu();

// A real driver is slow to allocate, so the memory is kept for the next Allocation of its size class. That
// also makes the library map it, which it does from an allocation's second use.
class Allocation {
 public:
  explicit Allocation(std::size_t least_size);
  Allocation(const Allocation&) = delete;
  ~Allocation();

  Address start() const { return start_; }

 private:
  const std::size_t size_;
  Address start_ = 0;
};

// Copies on a stream of its own, and so completes none of the library's copies. Only one exists at a time.
class Copier {
 public:
  Copier();
  Copier(const Copier&) = delete;
  // Waits for the writes.
  ~Copier();

  void write(Address to, const char* from, std::size_t size);
  // Some bytes from the start of the range. They are valid until the next call.
  std::span<const char> read_some(Range from);

 private:
  void wait();

  const std::lock_guard<std::mutex> lock_;
  std::size_t staged_ = 0;
};

}  // namespace mirror
