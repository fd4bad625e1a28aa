#include "sim/memory_usage.hpp"

#include <algorithm>
#include <cstdlib>
#include <new>

namespace weft::sim {
namespace {

MemoryUsage* charged = nullptr;

// The header in front of each block.
struct Receipt {
  MemoryUsage* usage;
  Size bytes;
};

void* allocate_charged(std::size_t bytes, std::size_t alignment) {
  void* block = nullptr;
  if (bytes > PTRDIFF_MAX || ::posix_memalign(&block, alignment, alignment + bytes) != 0)
    throw std::bad_alloc();
  std::byte* const memory = static_cast<std::byte*>(block) + alignment;
  new (memory - sizeof(Receipt)) Receipt{charged, static_cast<Size>(bytes)};
  if (charged) charged->peak = std::max(charged->peak, charged->held += static_cast<Size>(bytes));
  return memory;
}

void free_charged(void* memory, std::size_t alignment) {
  if (!memory) return;
  const Receipt& receipt = static_cast<Receipt*>(memory)[-1];
  if (receipt.usage) receipt.usage->held -= receipt.bytes;
  std::free(static_cast<std::byte*>(memory) - alignment);
}

}  // namespace

ChargeScope::ChargeScope(MemoryUsage* usage) : before_(std::exchange(charged, usage)) {}
ChargeScope::~ChargeScope() { charged = before_; }

}  // namespace weft::sim

using weft::sim::allocate_charged;
using weft::sim::free_charged;
using weft::sim::Receipt;

void* operator new(std::size_t bytes) { return allocate_charged(bytes, sizeof(Receipt)); }
void operator delete(void* memory) noexcept { free_charged(memory, sizeof(Receipt)); }
void operator delete(void* memory, std::size_t) noexcept { free_charged(memory, sizeof(Receipt)); }

void* operator new(std::size_t bytes, std::align_val_t alignment) {
  return allocate_charged(bytes, std::max(sizeof(Receipt), static_cast<std::size_t>(alignment)));
}
void operator delete(void* memory, std::align_val_t alignment) noexcept {
  free_charged(memory, std::max(sizeof(Receipt), static_cast<std::size_t>(alignment)));
}
void operator delete(void* memory, std::size_t, std::align_val_t alignment) noexcept {
  operator delete(memory, alignment);
}
