#include "transport/registration/cache.hpp"

namespace weft {

constexpr std::size_t most_cached = 1024;
constexpr int entries_searched = 8;
// Watching a range slows its unmapping, which small buffers do not repay.
constexpr Size least_cached = 16 * KiB;
// Pinning and unpinning a buffer at both ends takes about as long as copying this much through packets.
constexpr Size least_direct_uncached = MiB;

RegistrationCache::RegistrationCache(Size capacity)
    : capacity_(capacity > 0 && UnmapWatch::why_unavailable().empty() ? capacity : 0) {}

Size RegistrationCache::least_direct(Size if_cached) const {
  return capacity_ >= least_direct_uncached ? if_cached : least_direct_uncached;
}

Ref<RegisteredRegion> RegistrationCache::acquire_region(Bytes memory) {
  const PageRange range = PageRange::around(memory);
  if (auto entry = find(range); entry != cache_.end()) {
    Ref<RegisteredRegion> region = entry->second;
    const bool was_current = watch_->are_current(region->watched);
    forget_changed();
    if (was_current && region->is_linked() && complete(*region) == 0) {
      region->unlink();
      by_age_.push_back(*region);
      return region;
    }
    if (region->is_linked()) forget(entry);
  }

  // The range is watched before it is pinned, so that no later change is missed. pin() may empty the cache,
  // which ends watches, so are_current() is checked afterwards.
  const bool is_worth_caching = range.size() >= least_cached && range.size() <= capacity_;
  std::vector<PageRange> watched = is_worth_caching ? watch(range) : std::vector<PageRange>();
  forget_changed();
  Ref<RegisteredRegion> region = pin(range);
  if (region && region->is_writable && !watched.empty() && watch_->are_current(watched)) {
    region->watched = std::move(watched);
    remember(region);
  } else if (is_worth_caching) {
    unwatch_unless_cached(range);
  }
  return region;
}

std::optional<RemoteKey> RegistrationCache::expose(Bytes memory) {
  const Ref<RegisteredRegion> region = memory.empty() ? nullptr : acquire_region(memory);
  if (!region) return std::nullopt;
  const RemoteKey key = region->remote_key();
  exposed_.emplace(key.words, region);
  return key;
}

void RegistrationCache::withdraw(const RemoteKey& key) {
  if (const auto entry = exposed_.find(key.words); entry != exposed_.end()) exposed_.erase(entry);
}

RegistrationCache::Cache::iterator RegistrationCache::find(PageRange range) {
  auto entry = cache_.upper_bound(range.start);
  for (int tries = 0; tries < entries_searched && entry != cache_.begin(); ++tries)
    if ((--entry)->second->range.contains(range)) return entry;
  return cache_.end();
}

std::vector<PageRange> RegistrationCache::watch(PageRange range) {
  if (!watch_) watch_ = UnmapWatch::start();
  if (watch_) return watch_->watch(range);
  capacity_ = 0;
  return {};
}

Ref<RegisteredRegion> RegistrationCache::pin(PageRange range) {
  Ref<RegisteredRegion> region = make_region();
  region->range = range;
  int error = complete(*region);
  if (error == ENOMEM && evict_all()) error = complete(*region);
  if (error == EFAULT) {
    region->is_writable = false;
    error = complete(*region);
  }
  has_hit_limit_ |= error == ENOMEM || error == EPERM;
  return error == 0 ? region : nullptr;
}

void RegistrationCache::remember(const Ref<RegisteredRegion>& region) {
  cache_.emplace(region->range.start, region);
  by_age_.push_back(*region);
  cached_bytes_ += region->range.size();
  while (cached_bytes_ > capacity_ || cache_.size() > most_cached) evict_oldest();
}

// Transfers that still use the region keep it alive.
RegistrationCache::Cache::iterator RegistrationCache::forget(Cache::iterator entry) {
  assert(cached_bytes_ >= entry->second->range.size());
  entry->second->unlink();
  cached_bytes_ -= entry->second->range.size();
  return cache_.erase(entry);
}

void RegistrationCache::forget_changed() {
  if (!watch_) return;
  watch_->take_changes([&](PageRange change) {
    for (auto entry = cache_.begin(); entry != cache_.end() && entry->first < change.end;)
      entry = entry->second->range.overlaps(change) ? forget(entry) : std::next(entry);
  });
}

void RegistrationCache::evict_oldest() {
  const RegisteredRegion* oldest = &by_age_.front();
  const PageRange range = oldest->range;
  auto entry = cache_.lower_bound(range.start);
  while (entry->second.get() != oldest) ++entry;
  forget(entry);
  unwatch_unless_cached(range);
}

void RegistrationCache::unwatch_unless_cached(PageRange range) {
  const auto overlaps = [&](const auto& entry) { return entry.second->range.overlaps(range); };
  if (watch_ && std::none_of(cache_.begin(), cache_.lower_bound(range.end), overlaps)) watch_->unwatch(range);
}

bool RegistrationCache::evict_all() {
  const bool had_any = !cache_.empty();
  forget_changed();
  while (!cache_.empty()) evict_oldest();
  return had_any;
}

}  // namespace weft
