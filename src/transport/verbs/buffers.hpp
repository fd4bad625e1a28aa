// Pools of registered buffers of one size, which grow a slab at a time as they are needed.
#pragma once

#include <cstdlib>
#include <vector>

#include "base/types.hpp"
#include "transport/verbs/library.hpp"

namespace weft::verbs {

class BufferPool;

// For buffers that are read only after a completion, which orders them whatever the PCIe bus does.
inline constexpr int relaxed_access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_RELAXED_ORDERING;

struct PoolBuffer {
  std::byte* data;
  std::uint32_t local_key;
  std::uint32_t remote_key;
  BufferPool* pool;

  inline void release();
};

class BufferPool : NonMovable {
 public:
  // The pool starts empty. Without a `domain` its memory is not registered, which is enough for data that is
  // posted inline.
  BufferPool(ibv_pd* domain, int access, Size buffer_size, Size most)
      : domain_(domain), access_(access), buffer_size_(buffer_size), most_(most) {}

  // Null if all buffers are in use and the pool cannot grow.
  PoolBuffer* take() { return free_.empty() && !grow() ? nullptr : take_without_growing(); }
  // Null if all buffers are in use; never grows the pool.
  PoolBuffer* take_without_growing() {
    if (free_.empty()) return nullptr;
    PoolBuffer* buffer = free_.back();
    free_.pop_back();
    return buffer;
  }
  void put_back(PoolBuffer& buffer) { free_.push_back(&buffer); }

  // Adds `count` buffers, even beyond `most`. False, with errno set, if they cannot be registered.
  bool add(Size count);
  // As add(), but throws.
  void require_buffers(Size count);

  Size buffer_size() const { return buffer_size_; }
  Size size() const { return size_; }
  Size available() const { return static_cast<Size>(free_.size()); }

 private:
  struct Free {
    void operator()(std::byte* memory) const { std::free(memory); }
  };
  struct Slab {
    std::unique_ptr<std::byte, Free> memory;
    Owned<ibv_mr> region;
    std::vector<PoolBuffer> buffers;
  };

  bool grow();

  ibv_pd* domain_;
  int access_;
  Size buffer_size_;
  Size most_;
  Size size_ = 0;
  std::vector<PoolBuffer*> free_;
  std::vector<Slab> slabs_;
};

void PoolBuffer::release() { pool->put_back(*this); }

}  // namespace weft::verbs
