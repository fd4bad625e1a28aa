#include "transport/ofi/transfers.hpp"

#include <algorithm>

namespace weft::ofi {
namespace {

// The words of a RemoteKey.
enum KeyWord { provider_key, base_address, registration_id };

}  // namespace

std::optional<RemoteKey> Transfers::expose(OfiEndpoint& endpoint, MutableBytes memory) {
  const auto registration = endpoint.register_memory(memory, FI_REMOTE_READ | FI_REMOTE_WRITE);
  if (!registration) return std::nullopt;
  return RemoteKey{{registration->key, registration->base, registration->id}};
}

void Transfers::withdraw(OfiEndpoint& endpoint, const RemoteKey& key) {
  endpoint.deregister(key.words[registration_id]);
}

bool Transfers::start(OfiEndpoint& endpoint, Operation whole, const RemoteKey& key, Completion& done) {
  const auto access = whole.kind == Operation::Kind::read ? FI_READ : FI_WRITE;
  const auto local = endpoint.register_local({whole.data, whole.size}, access);
  if (!local) return false;
  whole.descriptor = local->descriptor;
  whole.remote_address -= key.words[base_address];
  whole.remote_key = key.words[provider_key];
  active_.push_front({whole, whole.size, local->id, done});
  RmaTransfer& transfer = active_.front();
  transfer.position = active_.begin();
  transfer.piece.owner = &transfer;
  post_piece(endpoint, transfer);
  return true;
}

void Transfers::post_piece(OfiEndpoint& endpoint, RmaTransfer& transfer) {
  transfer.piece.size = std::min({transfer.left, endpoint.info().ep_attr->max_msg_size, std::size_t{GiB}});
  endpoint.post(transfer.piece);
}

void Transfers::on_outcome(OfiEndpoint& endpoint, const Outcome& outcome) {
  RmaTransfer& transfer = *static_cast<RmaTransfer*>(outcome.operation->owner);
  Operation& piece = transfer.piece;
  transfer.left -= piece.size;
  if (outcome.error == 0 && transfer.left > 0) {
    piece.data += piece.size;
    piece.remote_address += piece.size;
    return post_piece(endpoint, transfer);
  }
  Completion& done = transfer.done;
  endpoint.deregister(transfer.registration);
  active_.erase(transfer.position);
  done.on_transferred(outcome.error == 0);
}

}  // namespace weft::ofi
