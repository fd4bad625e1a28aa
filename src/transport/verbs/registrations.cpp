#include "transport/verbs/registrations.hpp"

#include <algorithm>
#include <cassert>
#include <cerrno>

namespace weft::verbs {
namespace {

constexpr std::size_t most_cached = 1024;
constexpr int entries_searched = 8;
// Watching a range slows its unmapping, which small buffers do not repay.
constexpr Size least_cached = 16 * KiB;

}  // namespace

RemoteKey Region::remote_key() const {
  RemoteKey key;
  for (std::size_t rail = 0; rail < most_rails; ++rail)
    if (on_rail[rail]) key.words[rail / 2] |= std::uint64_t{~on_rail[rail]->rkey} << rail % 2 * 32;
  return key;
}

// Keys are stored inverted, because 0 is a valid key on some adapters and here means none.
std::optional<std::uint32_t> key_for_rail(const RemoteKey& key, std::size_t rail) {
  const auto part = static_cast<std::uint32_t>(key.words[rail / 2] >> rail % 2 * 32);
  return part == 0 ? std::nullopt : std::optional(~part);
}

Ref<Region> Registrations::acquire(Bytes memory) {
  const PageRange range = PageRange::around(memory);
  if (auto entry = find(range); entry != cache_.end()) {
    Ref<Region> region = entry->second;
    const bool was_current = watch_->is_current(region->range);
    forget_changed();
    if (was_current && region->is_linked()) {
      region->unlink();
      by_age_.push_back(*region);
      return region;
    }
    if (region->is_linked()) forget(entry);
  }

  // The range is watched before it is pinned, so that no later change is missed. pin() may empty the cache,
  // which ends watches, so is_current() is checked afterwards.
  const bool is_worth_caching = range.size() >= least_cached && range.size() <= capacity_;
  const bool may_cache = is_worth_caching && watch(range);
  forget_changed();
  Ref<Region> region = pin(range);
  if (region && region->is_writable && may_cache && watch_->is_current(range))
    remember(region);
  else if (is_worth_caching)
    unwatch_unless_cached(range);
  return region;
}

std::optional<RemoteKey> Registrations::expose(Bytes memory) {
  const Ref<Region> region = memory.empty() ? nullptr : acquire(memory);
  if (!region) return std::nullopt;
  const RemoteKey key = region->remote_key();
  exposed_.emplace(key.words, region);
  return key;
}

void Registrations::withdraw(const RemoteKey& key) {
  if (const auto entry = exposed_.find(key.words); entry != exposed_.end()) exposed_.erase(entry);
}

Registrations::Cache::iterator Registrations::find(PageRange range) {
  auto entry = cache_.upper_bound(range.start);
  for (int tries = 0; tries < entries_searched && entry != cache_.begin(); ++tries)
    if ((--entry)->second->range.contains(range)) return entry;
  return cache_.end();
}

bool Registrations::watch(PageRange range) {
  if (!std::exchange(has_tried_watch_, true)) watch_ = UnmapWatch::start();
  return watch_ && watch_->watch(range);
}

Ref<Region> Registrations::pin(PageRange range) {
  Ref<Region> region = make_ref<Region>();
  region->range = range;
  int error = pin_on_rails(*region, full_access);
  if (error == ENOMEM && evict_all()) error = pin_on_rails(*region, full_access);
  if (error == EFAULT) {
    region->is_writable = false;
    error = pin_on_rails(*region, IBV_ACCESS_REMOTE_READ);
  }
  has_hit_limit_ |= error == ENOMEM || error == EPERM;
  return error == 0 ? region : nullptr;
}

int Registrations::pin_on_rails(Region& region, int access) {
  region.on_rail = {};
  int error = ENODEV;
  for (std::size_t i = 0; i < rails_.size(); ++i) {
    if (rails_[i]->outage()) continue;
    void* start = reinterpret_cast<void*>(region.range.start);
    region.on_rail[i].reset(register_memory(rails_[i]->domain.get(), start, region.range.size(), access));
    if (!region.on_rail[i]) return errno;
    error = 0;
  }
  return error;
}

void Registrations::remember(const Ref<Region>& region) {
  cache_.emplace(region->range.start, region);
  by_age_.push_back(*region);
  cached_bytes_ += region->range.size();
  while (cached_bytes_ > capacity_ || cache_.size() > most_cached) evict_oldest();
}

// Transfers that still use the region keep it alive.
Registrations::Cache::iterator Registrations::forget(Cache::iterator entry) {
  assert(cached_bytes_ >= entry->second->range.size());
  entry->second->unlink();
  cached_bytes_ -= entry->second->range.size();
  return cache_.erase(entry);
}

void Registrations::forget_changed() {
  if (!watch_) return;
  watch_->take_changes([&](PageRange change) {
    for (auto entry = cache_.begin(); entry != cache_.end() && entry->first < change.end;)
      entry = entry->second->range.overlaps(change) ? forget(entry) : std::next(entry);
  });
}

void Registrations::evict_oldest() {
  const Region* oldest = &by_age_.front();
  const PageRange range = oldest->range;
  auto entry = cache_.lower_bound(range.start);
  while (entry->second.get() != oldest) ++entry;
  forget(entry);
  unwatch_unless_cached(range);
}

void Registrations::unwatch_unless_cached(PageRange range) {
  const auto overlaps = [&](const auto& entry) { return entry.second->range.overlaps(range); };
  if (watch_ && std::none_of(cache_.begin(), cache_.lower_bound(range.end), overlaps)) watch_->unwatch(range);
}

bool Registrations::evict_all() {
  const bool had_any = !cache_.empty();
  forget_changed();
  while (!cache_.empty()) evict_oldest();
  return had_any;
}

}  // namespace weft::verbs
