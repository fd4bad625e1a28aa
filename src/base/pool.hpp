// Recycles the blocks that come and go with every call: requests, unexpected messages, coroutine frames and
// scratch memory. One per process, guarded by the process lock.
#pragma once

#include <array>
#include <cstddef>
#include <new>
#include <type_traits>
#include <vector>

#include "base/types.hpp"

namespace weft {

class Pool : Pinned {
 public:
  Pool() = default;
  ~Pool() {
    for (Shelf& shelf : shelves_)
      while (shelf.top) ::operator delete(shelf.pop());
    for (Block* block : large_) ::operator delete(block);
  }

  // The C library gives large blocks back to the kernel, so that each use would pay for its page faults
  // again. From now on the latest are kept, up to `bytes` in all.
  void keep_large_blocks(std::size_t bytes);

  void* allocate(std::size_t size) {
    const std::size_t index = shelf_for(size);
    if (index < shelves_.size() && shelves_[index].top) return shelves_[index].pop() + 1;
    return make(index) + 1;
  }

  // A block knows its pool and its size.
  static void release(void* memory) {
    Block* block = static_cast<Block*>(memory) - 1;
    Pool& pool = *block->pool;
    if (recycles && block->shelf < pool.shelves_.size() && pool.shelves_[block->shelf].count < most_kept)
      pool.shelves_[block->shelf].push(block);
    else
      pool.put_aside(block);
  }

 private:
  struct Block {
    union {
      Pool* pool;   // while in use
      Block* next;  // while shelved
    };
    std::size_t shelf;

    std::size_t size() const { return (shelf + 1) * step; }
  };

  struct Shelf {
    Pool* pool;
    Block* top = nullptr;
    std::size_t count = 0;

    void push(Block* block) {
      block->next = top;
      top = block;
      ++count;
    }
    Block* pop() {
      Block* block = top;
      top = block->next;
      --count;
      block->pool = pool;
      return block;
    }
  };

  static constexpr std::size_t step = 64;
  static constexpr std::size_t most_kept = 8192;
#ifdef WEFT_SANITIZED
  static constexpr bool recycles = false;  // recycling would hide a use after free
#else
  static constexpr bool recycles = true;
#endif

  static constexpr std::size_t shelf_for(std::size_t size) { return (size + sizeof(Block) - 1) / step; }

  Block* make(std::size_t shelf);
  void put_aside(Block* block);

  std::array<Shelf, 16> shelves_ = [this] {
    std::array<Shelf, 16> empty;
    empty.fill({this});
    return empty;
  }();
  std::vector<Block*> large_;  // the oldest first
  std::size_t large_bytes_ = 0;
  std::size_t most_large_bytes_ = 0;
};

// Objects of a derived class are made with `new (pool) T(...)` and freed with a plain `delete`.
struct Pooled {
  static void* operator new(std::size_t size, Pool& pool) { return pool.allocate(size); }
  static void operator delete(void* memory, Pool&) { Pool::release(memory); }
  static void operator delete(void* memory) { Pool::release(memory); }
};

// For a standard container. One without a pool must stay empty.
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
