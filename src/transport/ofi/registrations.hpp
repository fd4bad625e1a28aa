// Registers the program's memory with the endpoint's domain. Providers such as efa do not cache that.
#pragma once

#include <sys/resource.h>

#include "transport/ofi/endpoint.hpp"
#include "transport/registration/cache.hpp"

namespace weft::ofi {

// The words of a RemoteKey.
enum KeyWord { provider_key, base_address };

struct Region final : RegisteredRegion {
  explicit Region(OfiEndpoint& owner) : endpoint(owner) {}
  ~Region() override { endpoint.deregister(registration.id); }
  RemoteKey remote_key() const override { return {{registration.key, registration.base, registration.id}}; }

  OfiEndpoint& endpoint;
  Registration registration;
};

class Registrations final : public RegistrationCache {
 public:
  Registrations(const Settings& settings, OfiEndpoint& endpoint)
      : RegistrationCache(endpoint.pins_pages() ? cache_capacity(settings) : 0), endpoint_(endpoint) {}

  Ref<Region> acquire(Bytes memory) { return Ref(static_cast<Region*>(acquire_region(memory).get())); }

 private:
  // Half of the locked memory is left to the provider, which cannot make the cache give any back.
  static Size cache_capacity(const Settings& settings) {
    rlimit locked{};
    ::getrlimit(RLIMIT_MEMLOCK, &locked);
    return static_cast<Size>(std::min<rlim_t>(settings.verbs_cache, locked.rlim_cur / 2));
  }

  Ref<RegisteredRegion> make_region() override { return make_ref<Region>(endpoint_); }
  int complete(RegisteredRegion& region) override {
    Registration& registration = static_cast<Region&>(region).registration;
    if (registration.id != 0) return 0;
    const std::uint64_t access =
        FI_WRITE | FI_REMOTE_READ | (region.is_writable ? FI_READ | FI_REMOTE_WRITE : 0);
    registration = endpoint_.register_memory(
        bytes_at(reinterpret_cast<void*>(region.range.start), region.range.size()), access);
    return registration.error;
  }

  OfiEndpoint& endpoint_;
};

}  // namespace weft::ofi
