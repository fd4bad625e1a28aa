#include "rma/roll_call.hpp"

#include <utility>

#include "p2p/endpoint.hpp"

namespace weft::rma {

bool RollCall::hold(bool raises_hand) {
  Endpoint& endpoint = team_.endpoint;
  ++held_;
  const Header header = to_header(Order{team_.context, static_cast<std::uint64_t>(team_.rank),
                                        raises_hand ? Action::present_with_hand : Action::present});
  for (int rank = 0; rank < team_.size(); ++rank)
    if (rank != team_.rank) endpoint.peers.send(endpoint.peers.at(*team_.group, rank), header);

  for (int rank = 0; rank < team_.size(); ++rank) {
    if (rank == team_.rank) continue;
    const Peer& peer = endpoint.peers.at(*team_.group, rank);
    // What is left in the backlog would stay there while this rank computes.
    endpoint.progress.wait_until(*this, [&] { return (!awaits(rank) && peer.is_clear()) || peer.failure; });
    if (awaits(rank)) throw Error(*peer.failure);
  }
  return std::exchange(has_hands_[held_ % 2], false) || raises_hand;
}

void RollCall::on_message(int rank, Action action) {
  const std::uint64_t number = ++heard_.at(rank);
  if (action == Action::present_with_hand) has_hands_[number % 2] = true;
}

void RollCall::describe(WaitRecord& record) const {
  for (int rank = 0; rank < team_.size(); ++rank)
    if (awaits(rank)) record.needs.push_back({Need::Kind::arrival, &team_, rank});
}

}  // namespace weft::rma
