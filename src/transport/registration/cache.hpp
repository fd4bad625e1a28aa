// Keeps the program's memory registered between transfers, for verbs and ofi. A registration is cached only
// if UnmapWatch is certain to report a change of its pages.
#pragma once

#include <map>

#include "base/list.hpp"
#include "base/ref.hpp"
#include "transport/registration/unmap_watch.hpp"
#include "transport/transport.hpp"

namespace weft {

// Registered pages. A transport adds its handles, and releases them in its destructor.
struct RegisteredRegion : Counted, Hook<> {
  virtual ~RegisteredRegion() = default;
  virtual RemoteKey remote_key() const = 0;

  PageRange range;
  bool is_writable = true;
  std::vector<PageRange> watched;  // as UnmapWatch::watch returned them
};

class RegistrationCache : NonMovable {
 public:
  std::optional<RemoteKey> expose(Bytes memory);
  void withdraw(const RemoteKey& key);

  // Drops the cached registrations whose pages have changed.
  void forget_changed();
  // Empties the cache to free locked memory. False if it was empty.
  bool evict_all();
  // Whether the limit on locked memory has refused a registration.
  bool has_hit_limit() const { return has_hit_limit_; }
  // Limits::direct for a link, given the size from which RDMA beats copying if the memory is registered
  // already.
  Size least_direct(Size if_cached) const;

 protected:
  explicit RegistrationCache(Size capacity);
  ~RegistrationCache() { evict_all(); }

  // Null if the memory cannot be registered now. Read-only memory is registered for reading only.
  Ref<RegisteredRegion> acquire_region(Bytes memory);

 private:
  using Cache = std::multimap<std::uintptr_t, Ref<RegisteredRegion>>;

  virtual Ref<RegisteredRegion> make_region() = 0;
  // Adds the registrations that `region` lacks, and returns 0 or an errno. It is called for cached ones too.
  virtual int complete(RegisteredRegion& region) = 0;

  Cache::iterator find(PageRange range);
  std::vector<PageRange> watch(PageRange range);
  Ref<RegisteredRegion> pin(PageRange range);
  void remember(const Ref<RegisteredRegion>& region);
  Cache::iterator forget(Cache::iterator entry);
  void evict_oldest();
  void unwatch_unless_cached(PageRange range);

  Size capacity_;  // 0 where nothing can be cached
  Size cached_bytes_ = 0;
  bool has_hit_limit_ = false;
  std::unique_ptr<UnmapWatch> watch_;
  Cache cache_;  // by start; entries may overlap
  List<RegisteredRegion> by_age_;
  std::multimap<decltype(RemoteKey::words), Ref<RegisteredRegion>> exposed_;
};

}  // namespace weft
