// An allocator with a free list for each size class, for requests, unexpected messages, coroutine frames and
// scratch memory. Each process has one, guarded by the process lock.
#pragma once

#include <array>
#include <new>
#include <type_traits>
#include <vector>

#include "base/types.hpp"

namespace weft {

class Pool : NonMovable {
 public:
  Pool() = default;
  ~Pool() {
    for (FreeList& list : free_lists_)
      while (list.top) ::operator delete(list.pop());
    for (BlockHeader* block : large_) ::operator delete(block);
  }

  // Makes the pool keep the most recently freed large blocks, up to `bytes` in all. malloc would return them
  // to the kernel, and each use would then pay for its page faults again.
  void keep_large_blocks(std::size_t bytes);

  void* allocate(std::size_t size) {
    const std::size_t index = size_class_of(size);
    if (index < free_lists_.size() && free_lists_[index].top) return free_lists_[index].pop() + 1;
    return allocate_block(index) + 1;
  }

  // Static, because the header in front of `memory` names its pool and its size class.
  static void release(void* memory) {
    BlockHeader* block = static_cast<BlockHeader*>(memory) - 1;
    Pool& pool = *block->pool;
    if (recycles && block->size_class < pool.free_lists_.size() &&
        pool.free_lists_[block->size_class].count < max_free_blocks)
      pool.free_lists_[block->size_class].push(block);
    else
      pool.keep_or_free(block);
  }

 private:
  struct BlockHeader {
    union {
      Pool* pool;         // while in use
      BlockHeader* next;  // while in a free list
    };
    std::size_t size_class;

    std::size_t size() const { return (size_class + 1) * size_step; }
  };

  struct FreeList {
    Pool* pool;  // pop() writes it back into the header, over `next`
    BlockHeader* top = nullptr;
    std::size_t count = 0;

    void push(BlockHeader* block) {
      block->next = top;
      top = block;
      ++count;
    }
    BlockHeader* pop() {
      BlockHeader* block = top;
      top = block->next;
      --count;
      block->pool = pool;
      return block;
    }
  };

  static constexpr std::size_t size_step = 64;          // between size classes
  static constexpr std::size_t max_free_blocks = 8192;  // in one free list
#ifdef WEFT_SANITIZED
  static constexpr bool recycles = false;  // recycling would hide a use after free
#else
  static constexpr bool recycles = true;
#endif

  static constexpr std::size_t size_class_of(std::size_t size) {
    return (size + sizeof(BlockHeader) - 1) / size_step;
  }

  BlockHeader* allocate_block(std::size_t size_class);
  void keep_or_free(BlockHeader* block);

  std::array<FreeList, 16> free_lists_ = [this] {
    std::array<FreeList, 16> empty;
    empty.fill({this});
    return empty;
  }();
  std::vector<BlockHeader*> large_;  // freed large blocks, the oldest first
  std::size_t large_bytes_ = 0;
  std::size_t max_large_bytes_ = 0;
};

// Objects of a derived class are made with `new (pool) T(...)` and freed with a plain `delete`.
struct Pooled {
  static void* operator new(std::size_t size, Pool& pool) { return pool.allocate(size); }
  static void operator delete(void* memory, Pool&) { Pool::release(memory); }
  static void operator delete(void* memory) { Pool::release(memory); }
};

// Lets a standard container allocate from a Pool. A container whose `pool` is null must stay empty.
template <class T>
struct PoolAllocator {
  using value_type = T;
  using propagate_on_container_copy_assignment = std::true_type;
  using propagate_on_container_move_assignment = std::true_type;

  T* allocate(std::size_t count) { return static_cast<T*>(pool->allocate(count * sizeof(T))); }
  void deallocate(T* memory, std::size_t) { Pool::release(memory); }
  bool operator==(const PoolAllocator&) const = default;

  Pool* pool = nullptr;
};

}  // namespace weft
