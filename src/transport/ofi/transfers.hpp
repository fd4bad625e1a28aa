// Reads and writes of a peer's memory, cut to the provider's largest size.
#pragma once

#include <sys/resource.h>

#include <list>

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

// Registers the program's memory with the endpoint's domain. Providers such as efa do not cache that.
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

class Transfers {
 public:
  Transfers(OfiEndpoint& endpoint, Registrations& registrations)
      : endpoint_(endpoint), registrations_(registrations) {}

  // `whole` gives the kind, the local memory, the destination, and the remote address as the peer sees it.
  // False if the local memory cannot be registered.
  bool start(Operation whole, const RemoteKey& key, Completion& done) {
    Ref<Region> local;
    if (endpoint_.needs_local_registration()) {
      local = registrations_.acquire({whole.data, whole.size});
      if (!local || (whole.kind == Operation::Kind::read && !local->is_writable)) return false;
      whole.descriptor = local->registration.descriptor;
    }
    whole.remote_address -= key.words[base_address];
    whole.remote_key = key.words[provider_key];
    active_.push_front({whole, whole.size, local, done});
    RmaTransfer& transfer = active_.front();
    transfer.position = active_.begin();
    transfer.piece.owner = &transfer;
    post_piece(transfer);
    return true;
  }

  void on_outcome(const Outcome& outcome) {
    RmaTransfer& transfer = *static_cast<RmaTransfer*>(outcome.operation->owner);
    Operation& piece = transfer.piece;
    transfer.left -= piece.size;
    if (outcome.error == 0 && transfer.left > 0) {
      piece.data += piece.size;
      piece.remote_address += piece.size;
      return post_piece(transfer);
    }
    Completion& done = transfer.done;
    active_.erase(transfer.position);
    done.on_transferred(outcome.error == 0);
  }

  bool empty() const { return active_.empty(); }

 private:
  struct RmaTransfer {
    Operation piece;
    std::size_t left;    // this piece included
    Ref<Region> region;  // null if the provider needs none
    Completion& done;
    std::list<RmaTransfer>::iterator position = {};
  };

  void post_piece(RmaTransfer& transfer) {
    transfer.piece.size = std::min({transfer.left, endpoint_.largest_transfer(), std::size_t{GiB}});
    endpoint_.post(transfer.piece);
  }

  OfiEndpoint& endpoint_;
  Registrations& registrations_;
  std::list<RmaTransfer> active_;
};

}  // namespace weft::ofi
