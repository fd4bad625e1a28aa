#include "gpu/slots.hpp"

#include <sys/mman.h>

#include "gpu/context.hpp"

namespace weft::gpu {

// A slot is ordinary memory and not the driver's, so that an adapter's registration of it can be cached.
Slots::Slot Slots::take() {
  if (free_.empty()) {
    std::byte* const start = memory_.emplace_back(os::Mapping::anonymous(slot_size)).data();
    ::madvise(start, slot_size, MADV_DONTFORK);  // copy-on-write would part the process from the pinned pages
    Context::Current(context_)->pin(mutable_bytes_at(start, slot_size));
    free_.push_back(start);
  }
  Slot slot(free_.back(), {this});
  free_.pop_back();
  return slot;
}

void Slots::clear(bool is_context_alive) {
  for (std::byte* slot : free_)
    if (is_context_alive) Context::Current(context_)->unpin(slot);
  free_.clear();
  memory_.clear();
}

}  // namespace weft::gpu
