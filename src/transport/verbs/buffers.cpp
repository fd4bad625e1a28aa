#include "transport/verbs/buffers.hpp"

#include <algorithm>
#include <cstring>
#include <new>

#include "os/mapping.hpp"
#include "transport/verbs/budget.hpp"

namespace weft::verbs {

bool SlotPool::add(Size count) {
  const Size bytes = round_up(count * slot_size_, os::page_size());
  Slab slab;
  slab.memory.reset(static_cast<std::byte*>(std::aligned_alloc(os::page_size(), bytes)));
  if (!slab.memory) throw std::bad_alloc();
  std::memset(slab.memory.get(), 0, bytes);

  Slot slot{slab.memory.get(), 0, 0, this};
  if (domain_) {
    slab.region.reset(register_memory(domain_, slab.memory.get(), bytes, access_));
    if (!slab.region) return false;
    slot.local_key = slab.region->lkey;
    slot.remote_key = slab.region->rkey;
  }
  for (Size i = 0; i < count; ++i, slot.data += slot_size_) slab.slots.push_back(slot);
  for (Slot& added : slabs_.emplace_back(std::move(slab)).slots) free_.push_back(&added);
  size_ += count;
  return true;
}

void SlotPool::require_slots(Size count) {
  if (add(count)) return;
  const std::string cause = errno_text(errno);
  const std::optional<Size> limit = raise_locked_memory_limit();
  fail(ErrorClass::no_mem, "{} KiB of buffers could not be registered ({}); locked memory is {}",
       divide_up(count * slot_size_, KiB), cause,
       limit ? fmt::format("limited to {} KiB (ulimit -l)", *limit / KiB) : "unlimited");
}

bool SlotPool::grow() {
  if (size_ >= most_) return false;
  if (add(std::min(most_ - size_, std::max<Size>(size_, 16)))) return true;
  most_ = size_;
  return false;
}

}  // namespace weft::verbs
