// The sender's side of the protocols that begin with an RTS; see protocol.hpp.
//
// The receiver claims each byte of the message once: with a FIN if it has read the byte or does not want it,
// or with a CTS, which the sender answers by a write or a stream. The send is complete when all bytes are.
//
// MPI_Wait after MPI_Cancel must not depend on the receiver. So if a cancel is not answered in
// `cancel_timeout`, a standard send is detached: the cancel fails, the send continues from a copy, and its
// request completes. A synchronous send may not complete unmatched, so it is revoked: it is cancelled, and
// the receiver undoes its match if it has made one.
#pragma once

#include <atomic>
#include <memory>
#include <unordered_map>
#include <vector>

#include "p2p/failures.hpp"
#include "p2p/progress.hpp"
#include "p2p/transfer.hpp"

namespace weft {

inline constexpr os::Nanoseconds cancel_timeout = 200 * os::millisecond;

class RendezvousSender final : Task {
 public:
  explicit RendezvousSender(Endpoint& endpoint);
  ~RendezvousSender();

  void start(SendRequest& request, Protocol protocol, const SendSide& side);
  void cancel(RendezvousSend& send) noexcept;
  // Revokes or detaches the sends whose cancel has timed out. It polls the transports.
  void expire_cancels();

  // For an idle progress thread: fills this rank's CopyAheadBuffer. False if there is nothing to copy.
  bool copy_ahead();

  void on_message(Peer& from, const ControlHeader& header, Bytes payload);
  // Sends the data of as many deferred messages as the credit allows.
  void on_credit(Peer& from, Size amount = 0) noexcept;
  void on_failure(Peer& lost) noexcept;
  // Cancels the sends that `failures` ends, and gives them their error.
  void cancel_failed(const Failures& failures) noexcept;

  bool is_idle() const { return sends_.empty(); }
  // A detached send that is unmatched may never be received, so MPI_Finalize must not wait for it.
  bool has_only_unmatched_detached() const;
  void revoke_unmatched_detached();
  void describe(WaitRecord& record) const;
  void list_transfers(std::vector<const Transfer*>& all) const;
  // Withdraws the memory that stays exposed between sends. Only when idle.
  void close();

 private:
  friend class RendezvousSend;

  void run() override;
  RemoteMemory expose_cancel_count(Transport& transport);
  void count_cancels(int change);
  void count_answers(Peer& from, int answers);

  Endpoint& endpoint_;
  std::uint64_t last_id_ = 0;
  RendezvousSend* next_ahead_ = nullptr;  // the one send that copy_ahead considers
  std::unordered_map<TransferId, std::unique_ptr<RendezvousSend>> sends_;
  List<RendezvousSend, RendezvousSender> cancelling_;  // may be revoked or detached after the timeout
  // Receivers read this at any time; see RendezvousReceive::has_lease.
  std::atomic<std::uint64_t> unanswered_cancels_ = 0;
  std::vector<std::pair<Transport*, RemoteKey>> cancel_count_keys_;
  int idle_runs_ = 0;
};

}  // namespace weft
