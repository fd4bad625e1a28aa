// Registers the program's memory with every rail, and keeps it registered only where it is certain to hear
// when the pages change.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <span>

#include "base/list.hpp"
#include "base/ref.hpp"
#include "transport/context.hpp"
#include "transport/verbs/rail.hpp"
#include "transport/verbs/unmap_watch.hpp"

namespace weft::verbs {

struct Region : Counted, Hook<> {
  PageRange range;
  bool is_writable = true;
  std::array<Owned<ibv_mr>, most_rails> on_rail;  // null for a rail that is out of order

  RemoteKey remote_key() const;
};

// The part of `key` for the peer's rail of this index; nothing if the memory is not registered there.
std::optional<std::uint32_t> key_for_rail(const RemoteKey& key, std::size_t rail);

class Registrations : Pinned {
 public:
  Registrations(const TransportContext& context, const std::vector<std::unique_ptr<Rail>>& rails)
      : rails_(rails), capacity_(context.settings().verbs_cache) {}
  ~Registrations() { shed(); }

  // Null if the memory cannot be registered now. Memory that may only be read is registered for that.
  Ref<Region> acquire(Bytes memory);

  std::optional<RemoteKey> expose(Bytes memory);
  void withdraw(const RemoteKey& key);

  // Unpins memory that the program has given back.
  void forget_changed();
  // Empties the cache to make room under the limit of locked memory. False if it was empty.
  bool shed();
  // Whether that limit has stopped a registration.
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
