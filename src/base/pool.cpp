#include "base/pool.hpp"

namespace weft {

constexpr std::size_t min_large_size = 8 * KiB;
constexpr std::size_t max_large_blocks = 64;

void Pool::keep_large_blocks(std::size_t bytes) {
  large_.reserve(max_large_blocks);  // so that release() never allocates
  max_large_bytes_ = recycles ? bytes : 0;
}

Pool::BlockHeader* Pool::allocate_block(std::size_t size_class) {
  const std::size_t size = (size_class + 1) * size_step;
  for (auto kept = large_.end(); size >= min_large_size && kept != large_.begin();) {
    BlockHeader* block = *--kept;
    if (block->size() < size || block->size() > 2 * size) continue;
    large_.erase(kept);
    large_bytes_ -= block->size();
    return block;
  }
  return new (::operator new(size)) BlockHeader{{this}, size_class};
}

void Pool::keep_or_free(BlockHeader* block) {
  if (block->size() < min_large_size || block->size() > max_large_bytes_) return ::operator delete(block);
  large_bytes_ += block->size();
  while (large_bytes_ > max_large_bytes_ || large_.size() == max_large_blocks) {
    large_bytes_ -= large_.front()->size();
    ::operator delete(large_.front());
    large_.erase(large_.begin());
  }
  large_.push_back(block);
}

}  // namespace weft
