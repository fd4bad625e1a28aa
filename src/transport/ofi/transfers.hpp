// Reads and writes of a peer's memory, cut to the provider's largest size.
#pragma once

#include <algorithm>
#include <list>

#include "transport/ofi/registrations.hpp"

namespace weft::ofi {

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
