// The barrier of MPI_Win_fence in a small window. Each rank sends a message to every other, over the links
// that carry the window's accesses. A rank that has another's message has therefore received all its writes
// too.
#pragma once

#include <array>
#include <cstdint>

#include "p2p/team.hpp"
#include "p2p/wait_record.hpp"
#include "rma/wire.hpp"

namespace weft::rma {

class AllToAllFence final : Waitable, NonMovable {
 public:
  // With more ranks, the messages cost more than the flush that they save.
  static constexpr int max_ranks = 4;

  explicit AllToAllFence(const Team& team) : team_(team) {}

  // Collective. True if any rank passed true.
  bool enter(bool has_written);
  void on_message(int rank, Action action);

 private:
  bool awaits(int rank) const { return rank != team_.rank && arrived_[rank] < entered_; }
  void describe(WaitRecord& record) const override;

  const Team& team_;
  std::uint64_t entered_ = 0;
  std::array<std::uint64_t, max_ranks> arrived_{};
  std::array<bool, 2> any_has_written_{};  // by the fence's parity, since a rank is at most one fence ahead
};

}  // namespace weft::rma
