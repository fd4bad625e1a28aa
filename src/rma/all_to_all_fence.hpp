// The barrier of MPI_Win_fence in a small window. Each rank sends a message to every other, over the links
// that carry the window's accesses. A rank that has another's message has therefore received all its writes
// too.
#pragma once

#include "p2p/endpoint.hpp"
#include "p2p/wait_record.hpp"
#include "rma/wire.hpp"

namespace weft::rma {

class AllToAllFence final : Waitable, NonMovable {
 public:
  // With more ranks, the messages cost more than the flush that they save.
  static constexpr int max_ranks = 4;

  explicit AllToAllFence(const Team& team) : team_(team) {}

  // Collective. True if any rank passed true.
  bool enter(bool has_written) {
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

  void on_message(int rank, Action action) {
    const std::uint64_t number = ++arrived_.at(rank);
    if (action == Action::fence_after_writes) any_has_written_[number % 2] = true;
  }

 private:
  bool awaits(int rank) const { return rank != team_.rank && arrived_[rank] < entered_; }

  void describe(WaitRecord& record) const override {
    for (int rank = 0; rank < team_.size(); ++rank)
      if (awaits(rank)) record.needs.push_back({Need::Kind::arrival, &team_, rank});
  }

  const Team& team_;
  std::uint64_t entered_ = 0;
  std::array<std::uint64_t, max_ranks> arrived_{};
  std::array<bool, 2> any_has_written_{};  // by the fence's parity, since a rank is at most one fence ahead
};

}  // namespace weft::rma
