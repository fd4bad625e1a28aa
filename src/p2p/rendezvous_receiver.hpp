// The receiver's side of the protocols that begin with an RTS; see protocol.hpp and rendezvous_sender.hpp.
//
// A read or write that a link refuses or fails becomes a stream. Everything that a transfer needs is
// allocated when its RTS arrives, so matching it cannot fail.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "p2p/flow_control.hpp"
#include "p2p/rendezvous_sender.hpp"

namespace weft {

class RendezvousReceiver : NonMovable {
 public:
  RendezvousReceiver(Endpoint& endpoint, UnexpectedQueue& unexpected, FlowControl& flow_control,
                     const RendezvousSender& sender);
  ~RendezvousReceiver();

  // Matches the RTS with a posted receive, or adds it to the unexpected queue.
  void on_rts(Peer& from, const Envelope& envelope, Bytes payload, PostedQueue& posted);
  // For an RTS that has been taken out of the unexpected queue: by a matched probe, and by a receive.
  static void on_claimed(const Message& message) noexcept;
  // `may_be_stale` is false if the link has been polled since the RTS arrived, so a cancel would be known.
  static void match(const Message& message, ReceiveRequest& request, bool may_be_stale) noexcept;
  // All false for an eager message.
  struct RtsState {
    bool is_revocable;    // the sender can withdraw it even after a receive has matched it
    bool is_cancellable;  // the sender might have cancelled it
    bool is_undecided;  // the sender decides whether a cancel succeeds, and it must not be matched meanwhile
    bool is_synchronous;
  };
  RtsState state_of(const Message& message) const;

  void on_message(Peer& from, const ControlHeader& header, Bytes payload);
  // Where a fragment of `size` bytes belongs, or null if it has to be unpacked.
  std::byte* receive_buffer(Peer& from, const ControlHeader& fragment, Size size);
  void on_failure(Peer& lost, bool is_link_up) noexcept;
  void mark_failed(const Failures& failures) noexcept;

  // True if `data` is the buffer of the latest receive, as in a tree or a pipeline. A second call gives
  // false.
  bool was_just_received(const Buffer& data) { return std::exchange(last_received_, nullptr) == data.base; }

  // These two cover the transfers that have a receive.
  bool is_idle() const { return matched_count_ == 0; }
  void list_transfers(std::vector<const Transfer*>& all) const;

 private:
  friend class RendezvousReceive;

  using Key = std::pair<std::uint64_t, TransferId>;  // the sender's ProcessId::key, and its id
  struct Hash {
    std::size_t operator()(const Key& key) const noexcept {
      return scramble(key.first) + static_cast<std::uint64_t>(key.second);
    }
  };

  RendezvousReceive* find(const Peer& from, TransferId id) const;

  Endpoint& endpoint_;
  UnexpectedQueue& unexpected_;
  FlowControl& flow_control_;
  const RendezvousSender& sender_;
  Size matched_count_ = 0;
  Size matched_bytes_ = 0;
  std::uint64_t late_sender_call_ = 0;  // the number of the MPI call that last found a sender computing
  const void* last_received_ = nullptr;
  std::unordered_map<Key, std::unique_ptr<RendezvousReceive>, Hash> receives_;
};

}  // namespace weft
