#include "p2p/match_index.hpp"

#include <algorithm>
#include <new>

namespace weft {

void for_each_removable(const List<MatchEntry, MatchEntry>& list, FunctionRef<void(MatchEntry&)> visit) {
  for (auto next = list.begin(); next != list.end();) visit(*next++);
}

MatchIndex::Bucket& MatchIndex::bucket_for(const Pattern& pattern) const {
  // The tag is added last, so that consecutive tags use consecutive buckets.
  const std::uint64_t origin = scramble(static_cast<std::uint64_t>(pattern.context) + pattern.source);
  const auto tag = static_cast<std::uint32_t>(pattern.tag);
  return buckets_[(origin + tag + scramble(tag >> 4)) & (bucket_count_ - 1)];
}

// A table that cannot grow only gets slower.
void MatchIndex::insert(MatchEntry& entry) noexcept {
  if (++count_ > bucket_count_) grow();
  bucket_for(entry.pattern).push_back(entry);
}

MatchEntry* MatchIndex::find(const Pattern& pattern) const {
  if (empty()) return nullptr;
  for (MatchEntry& entry : bucket_for(pattern))
    if (entry.pattern == pattern) return &entry;
  return nullptr;
}

void MatchIndex::for_each(FunctionRef<void(MatchEntry&)> visit) const {
  for (std::size_t i = 0; i < bucket_count_; ++i) for_each_removable(buckets_[i], visit);
}

bool MatchIndex::grow() noexcept {
  const std::size_t larger = std::max<std::size_t>(64, 4 * bucket_count_);
  std::unique_ptr<Bucket[]> old(new (std::nothrow) Bucket[larger]);
  if (!old) return false;
  old.swap(buckets_);
  const std::size_t old_count = std::exchange(bucket_count_, larger);
  for (std::size_t i = 0; i < old_count; ++i) {
    while (!old[i].empty()) {
      MatchEntry& entry = old[i].pop_front();
      bucket_for(entry.pattern).push_back(entry);
    }
  }
  return true;
}

}  // namespace weft
