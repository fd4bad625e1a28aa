// A barrier of a few ranks in which each hears from every other, over the links that carry the window's
// accesses. Whoever has heard from a rank has thus also been given all that it sent before.
#pragma once

#include <array>
#include <cstdint>

#include "p2p/team.hpp"
#include "p2p/wait_record.hpp"
#include "rma/wire.hpp"

namespace weft::rma {

class RollCall final : Waitable, Pinned {
 public:
  // Beyond this, the messages to all cost more than the round trip that they save.
  static constexpr int most_ranks = 4;

  explicit RollCall(const Team& team) : team_(team) {}

  // Collective. True if any rank has raised its hand.
  bool hold(bool raises_hand);
  void on_message(int rank, Action action);

 private:
  bool awaits(int rank) const { return rank != team_.rank && heard_[rank] < held_; }
  void describe(WaitRecord& record) const override;

  const Team& team_;
  std::uint64_t held_ = 0;
  std::array<std::uint64_t, most_ranks> heard_{};
  std::array<bool, 2> has_hands_{};  // by parity, since a rank is at most one roll call ahead
};

}  // namespace weft::rma
