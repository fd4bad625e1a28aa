// Reads and writes of a peer's memory, cut to the provider's largest size.
#pragma once

#include <list>

#include "transport/ofi/endpoint.hpp"

namespace weft::ofi {

// Must outlive the endpoint.
class Transfers {
 public:
  static std::optional<RemoteKey> expose(OfiEndpoint& endpoint, MutableBytes memory);
  static void withdraw(OfiEndpoint& endpoint, const RemoteKey& key);

  // `whole` gives the kind, the local memory, the destination, and the remote address as the peer sees it.
  // False if the local memory cannot be registered.
  bool start(OfiEndpoint& endpoint, Operation whole, const RemoteKey& key, Completion& done);
  void on_outcome(OfiEndpoint& endpoint, const Outcome& outcome);
  bool empty() const { return active_.empty(); }

 private:
  struct RmaTransfer {
    Operation piece;
    std::size_t left;  // this piece included
    std::uint64_t registration;
    Completion& done;
    std::list<RmaTransfer>::iterator position = {};
  };

  static void post_piece(OfiEndpoint& endpoint, RmaTransfer& transfer);

  std::list<RmaTransfer> active_;
};

}  // namespace weft::ofi
