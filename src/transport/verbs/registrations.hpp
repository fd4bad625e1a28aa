// Registers the program's memory with every rail. A registration is cached only if UnmapWatch is certain to
// report a change of its pages.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>

#include "base/list.hpp"
#include "base/ref.hpp"
#include "transport/context.hpp"
#include "transport/verbs/rail.hpp"
#include "transport/verbs/unmap_watch.hpp"

namespace weft::verbs {

struct Region : Counted, Hook<> {
  PageRange range;
  bool is_writable = true;
  std::array<Owned<ibv_mr>, most_rails> on_rail;  // null for a rail that has an outage

  RemoteKey remote_key() const;
};

// The part of `key` for the peer's rail of this index; nothing if the memory is not registered there.
std::optional<std::uint32_t> key_for_rail(const RemoteKey& key, std::size_t rail);

class Registrations : NonMovable {
 public:
  Registrations(const TransportContext& context, const std::vector<std::unique_ptr<Rail>>& rails)
      : rails_(rails), capacity_(context.settings().verbs_cache) {}
  ~Registrations() { evict_all(); }

  // Null if the memory cannot be registered now. Read-only memory is registered for reading only.
  Ref<Region> acquire(Bytes memory);

  std::optional<RemoteKey> expose(Bytes memory);
  void withdraw(const RemoteKey& key);

  // Drops the cached registrations whose pages have changed.
  void forget_changed();
  // Empties the cache to free locked memory. False if it was empty.
  bool evict_all();
  // Whether the limit on locked memory has refused a registration.
  bool has_hit_limit() const { return has_hit_limit_; }

 private:
  using Cache = std::multimap<std::uintptr_t, Ref<Region>>;

  Cache::iterator find(PageRange range);
  bool watch(PageRange range);
  Ref<Region> pin(PageRange range);
  int pin_on_rails(Region& region, int access);
  void remember(const Ref<Region>& region);
  Cache::iterator forget(Cache::iterator entry);
  void evict_oldest();
  void unwatch_unless_cached(PageRange range);

  const std::vector<std::unique_ptr<Rail>>& rails_;
  const Size capacity_;
  Size cached_bytes_ = 0;
  bool has_hit_limit_ = false;
  bool has_tried_watch_ = false;
  std::unique_ptr<UnmapWatch> watch_;
  Cache cache_;  // by start; entries may overlap
  List<Region> by_age_;
  std::multimap<decltype(RemoteKey::words), Ref<Region>> exposed_;
};

}  // namespace weft::verbs
