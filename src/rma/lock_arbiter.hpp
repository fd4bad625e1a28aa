// Keeps MPI_Win_lock_all and exclusive locks apart in a window whose locks are taken by messages.
//
// Locking every rank would cost a message for each. Instead the whole window is in one of two modes, and
// every rank knows which. A rank that finds the mode it needs enters without any message. One that does not
// sends a request up a binomial tree to rank 0. Rank 0 sends `drain` down the tree, each subtree reports
// `drained` once it has no holders, and rank 0 then grants the other mode, which begins a new round.
//
// During a drain, a rank that needs the current mode waits, so that it starves nobody. But a holder may be
// waiting for that very rank. So after `give_way_time` it sends a request too, and rank 0 answers by granting
// the current mode again.
#pragma once

#include "rma/wire.hpp"

namespace weft::rma {

// How long a rank that could share a lock with its holders gives way to ranks that could not.
inline constexpr os::Nanoseconds give_way_time = 20 * os::millisecond;

class LockArbiter : NonMovable {
 public:
  enum Mode : std::uint8_t { lock_all, exclusive };

  explicit LockArbiter(const Team& team) : team_(team) {}

  // Each entry that succeeds needs one leave().
  bool try_enter(Mode mode);
  void enter(Mode mode);
  void leave();

  void on_message(Action action, std::uint64_t round);

 private:
  Mode other_mode() const { return mode_ == lock_all ? exclusive : lock_all; }
  void request(Mode mode);
  void begin_drain();
  void report_if_drained();
  void begin_round(Mode mode);
  void send(int rank, Action action);
  void send_to_parent(Action action) { send(team_.rank & (team_.rank - 1), action); }
  int send_to_children(Action action);

  const Team& team_;
  Mode mode_ = lock_all;
  std::uint64_t round_ = 0;
  int holders_ = 0;  // on this rank
  bool is_draining_ = false;
  int undrained_ = 0;  // the children that have not reported, and 1 until this rank has

  // By mode.
  std::array<int, 2> waiters_{};
  std::array<std::uint64_t, 2> grants_{};
  std::array<bool, 2> has_requested_{};  // in this round
};

}  // namespace weft::rma
