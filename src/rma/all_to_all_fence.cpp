#include "rma/all_to_all_fence.hpp"

#include <utility>

#include "p2p/endpoint.hpp"

namespace weft::rma {

bool AllToAllFence::enter(bool has_written) {
  Endpoint& endpoint = team_.endpoint;
  ++entered_;
  const Header header =
      to_header(header_from(team_, has_written ? Action::fence_after_writes : Action::fence));
  for (int rank = 0; rank < team_.size(); ++rank)
    if (rank != team_.rank) endpoint.peers.send(endpoint.peers.at(*team_.group, rank), header);

  for (int rank = 0; rank < team_.size(); ++rank) {
    if (rank == team_.rank) continue;
    const Peer& peer = endpoint.peers.at(*team_.group, rank);
    // Also waits for the backlog, where this rank's own message would otherwise stay while it computes.
    endpoint.wait_for_ranks(team_, *this, [&] { return !awaits(rank) && peer.is_clear(); });
  }
  return std::exchange(any_has_written_[entered_ % 2], false) || has_written;
}

void AllToAllFence::on_message(int rank, Action action) {
  const std::uint64_t number = ++arrived_.at(rank);
  if (action == Action::fence_after_writes) any_has_written_[number % 2] = true;
}

void AllToAllFence::describe(WaitRecord& record) const {
  for (int rank = 0; rank < team_.size(); ++rank)
    if (awaits(rank)) record.needs.push_back({Need::Kind::arrival, &team_, rank});
}

}  // namespace weft::rma
