#include "sim/memory_usage.hpp"

#include <algorithm>
#include <cstdlib>
#include <new>

namespace weft::sim {
namespace {

MemoryUsage* charged = nullptr;

struct BlockHeader {
  MemoryUsage* usage;
  Size bytes;
};

void* allocate_charged(std::size_t bytes, std::size_t alignment) {
  void* block = nullptr;
  if (bytes > PTRDIFF_MAX || ::posix_memalign(&block, alignment, alignment + bytes) != 0)
    throw std::bad_alloc();
  std::byte* const memory = static_cast<std::byte*>(block) + alignment;
  new (memory - sizeof(BlockHeader)) BlockHeader{charged, static_cast<Size>(bytes)};
  if (charged) charged->peak = std::max(charged->peak, charged->held += static_cast<Size>(bytes));
  return memory;
}

void free_charged(void* memory, std::size_t alignment) {
  if (!memory) return;
  const BlockHeader& header = static_cast<BlockHeader*>(memory)[-1];
  if (header.usage) header.usage->held -= header.bytes;
  std::free(static_cast<std::byte*>(memory) - alignment);
}

}  // namespace

ChargeScope::ChargeScope(MemoryUsage* usage) : before_(std::exchange(charged, usage)) {}
ChargeScope::~ChargeScope() { charged = before_; }

}  // namespace weft::sim

using weft::sim::allocate_charged;
using weft::sim::BlockHeader;
using weft::sim::free_charged;

void* operator new(std::size_t bytes) { return allocate_charged(bytes, sizeof(BlockHeader)); }
void operator delete(void* memory) noexcept { free_charged(memory, sizeof(BlockHeader)); }
void operator delete(void* memory, std::size_t) noexcept { free_charged(memory, sizeof(BlockHeader)); }

void* operator new(std::size_t bytes, std::align_val_t alignment) {
  return allocate_charged(bytes, std::max(sizeof(BlockHeader), static_cast<std::size_t>(alignment)));
}
void operator delete(void* memory, std::align_val_t alignment) noexcept {
  free_charged(memory, std::max(sizeof(BlockHeader), static_cast<std::size_t>(alignment)));
}
void operator delete(void* memory, std::size_t, std::align_val_t alignment) noexcept {
  operator delete(memory, alignment);
}
