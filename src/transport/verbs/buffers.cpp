#include "transport/verbs/buffers.hpp"

#include <algorithm>
#include <cstring>
#include <new>

#include "os/mapping.hpp"
#include "transport/verbs/budget.hpp"

namespace weft::verbs {

bool BufferPool::add(Size count) {
  const Size bytes = round_up(count * buffer_size_, os::page_size());
  Slab slab;
  slab.memory.reset(static_cast<std::byte*>(std::aligned_alloc(os::page_size(), bytes)));
  if (!slab.memory) throw std::bad_alloc();
  std::memset(slab.memory.get(), 0, bytes);

  PoolBuffer buffer{slab.memory.get(), 0, 0, this};
  if (domain_) {
    slab.region.reset(register_memory(domain_, slab.memory.get(), bytes, access_));
    if (!slab.region) return false;
    buffer.local_key = slab.region->lkey;
    buffer.remote_key = slab.region->rkey;
  }
  for (Size i = 0; i < count; ++i, buffer.data += buffer_size_) slab.buffers.push_back(buffer);
  for (PoolBuffer& added : slabs_.emplace_back(std::move(slab)).buffers) free_.push_back(&added);
  size_ += count;
  return true;
}

void BufferPool::require_buffers(Size count) {
  if (add(count)) return;
  const std::string cause = errno_text(errno);
  const std::optional<Size> limit = raise_locked_memory_limit();
  fail(ErrorClass::no_mem, "{} KiB of buffers could not be registered ({}); locked memory is {}",
       divide_up(count * buffer_size_, KiB), cause,
       limit ? fmt::format("limited to {} KiB (ulimit -l)", *limit / KiB) : "unlimited");
}

bool BufferPool::grow() {
  if (size_ >= most_) return false;
  if (add(std::min(most_ - size_, std::max<Size>(size_, 16)))) return true;
  most_ = size_;
  return false;
}

}  // namespace weft::verbs
