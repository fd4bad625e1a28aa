// Sends, receives and probes. The caller has checked the arguments; `no_process` is allowed.
//
// A small message is sent eagerly while its sender has credit (flow_control.hpp). For any other, only an RTS
// is sent at first (protocol.hpp). So a flood slows its sender, yet any message can be matched out of order.
#pragma once

#include <array>

#include "p2p/failures.hpp"
#include "p2p/rendezvous_receiver.hpp"

namespace weft {

// Handles the messages of one MessageKind that bypass matching. It is called inside a poll, so it may send
// but not wait or call user code. If it throws, the peer is lost.
class Service {
 public:
  virtual void on_message(Peer& from, const Header& header, Bytes payload) = 0;
  // As Sink::receive_buffer.
  virtual std::byte* receive_buffer(Peer& /*from*/, const Header&, Size /*size*/) { return nullptr; }
  virtual void on_failure(Peer& /*peer*/, const Error& /*why*/) {}

 protected:
  ~Service() = default;
};

// Sees each send before it starts, and each match of an RTS before any data moves.
class TransferObserver {
 public:
  // May change the mode and the signature. True if it has completed the request itself.
  virtual bool on_send(SendRequest& request) = 0;
  virtual void on_match(const ReceiveRequest& request, Peer& from, const Status& message) noexcept = 0;

 protected:
  ~TransferObserver() = default;
};

class Messenger final : public Sink, Task {
 public:
  explicit Messenger(Endpoint& endpoint);

  // The blocking forms throw the error that the nonblocking ones leave in their request. The slow paths get
  // copies of the arguments, so that the fast one keeps them in registers.
  void send(const Address& to, const Buffer& data, SendMode mode = SendMode::standard) {
    if (mode != SendMode::standard || !send_at_once(to, data)) send_and_wait(Address(to), Buffer(data), mode);
  }
  // Null if the send is complete already.
  RequestPtr start_send(const Address& to, const Buffer& data, TransferOptions options = {}) {
    return start_send(to, data, SendMode::standard, options);
  }
  RequestPtr start_send(const Address& to, const Buffer& data, SendMode mode, TransferOptions options = {}) {
    if (mode == SendMode::standard && send_at_once(to, data)) return nullptr;
    return start_slow_send(Address(to), Buffer(data), mode, options);
  }

  // `status` is also filled in if the receive fails.
  void receive(const Address& from, const Buffer& into, Status& status) {
    ReceiveRequest request(from, into);
    start(request);
    progress_.wait(request);
    status = request.status;
    request.throw_if_failed();
  }
  RequestPtr start_receive(const Address& from, const Buffer& into, TransferOptions options = {}) {
    std::unique_ptr<ReceiveRequest> request(new (pool_) ReceiveRequest(from, into, options));
    start(*request);
    return request;
  }

  // For callers that own the request. It may be done when these return. If they throw, it was not started.
  void start(SendRequest& request);
  void start(ReceiveRequest& request) {
    if (unexpected_.empty() && request.pattern.source != no_process && !failures_.any() &&
        posted_.suspended.empty()) [[likely]]
      posted_.push(request);
    else
      match_or_post(request);
  }

  // The message stays in the unexpected queue, and the pointer is valid until the next poll or unlock. The
  // source must not be `no_process`.
  Message& probe(const Address& from);
  Message* try_probe(const Address& from);
  // For matched probes: take a probed message out of the queue, and receive it later.
  MessagePtr claim(Message& probed);
  RequestPtr start_receive(Team& team, MessagePtr&& claimed, const Buffer& into);

  void cancel(SendRequest& request) noexcept;
  void cancel(ReceiveRequest& request) noexcept;
  // The sender of the message that the receive has matched can no longer revoke it, or has done so.
  void confirm_match(ReceiveRequest& request) noexcept;
  void undo_match(ReceiveRequest& request) noexcept;

  void set_service(MessageKind kind, Service* service) { service_for(kind) = service; }
  void observe_transfers(TransferObserver& observer) {
    observer_ = &observer;
    peers_.close_fast_path();
  }
  TransferObserver* observer() const { return observer_; }

  bool has_open_receive() const {
    return !posted_.empty() || !posted_.suspended.empty() || receiving_count_ > 0 || !receiver_.is_idle();
  }
  bool is_idle() const { return !has_open_receive() && sender_.is_idle() && !peers_.has_backlog(); }

  bool copy_ahead() { return sender_.copy_ahead(); }

  // A wait for destructors. It runs no tasks and keeps the lock, so `done` must depend on messages only.
  void poll_until(FunctionRef<bool()> done) noexcept;
  // Waits until no transfer is under way, including those of abandoned requests.
  // A send whose cancel failed may never be received, so it does not count before the final barrier.
  void drain(bool precedes_final_barrier = false);
  // After the final barrier: gives up the sends whose cancel failed and that nobody has received.
  void drop_unreceived_sends() { sender_.revoke_unmatched_detached(); }
  // At the end: cancels the receives that are still posted, and withdraws all exposed memory.
  void cancel_receives();

  // For a process that no team includes: frees its Peer and link if it has gone. False if they stay for now.
  bool forget(ProcessId process);

  // For reports and deadlock detection.
  std::vector<Message*> unexpected_messages() const { return unexpected_.all(); }
  std::vector<const Transfer*> open_transfers() const;
  // True if a peer's answer may let a receive complete, although no request waits for that peer.
  bool awaits_answer() const { return flow_control_.awaits_recalled_credit() || !posted_.suspended.empty(); }

  // The first peer of this job that is lost without being known as dead. Null if there is none.
  const Peer* lost_peer() const;
  // In a job that tolerates faults: the process is dead for certain. Not inside a transport's poll.
  void on_death(ProcessId process);
  // Ends the requests that Failures says cannot complete, and discards the messages of closed contexts.
  void fail_requests() noexcept;
  // This rank gives up a collective call because of `why`. If that is a death, the other ranks are told.
  void abandon(const Team& team, int sequence, const Error& why) noexcept;
  // Since when a link of this job has been broken although the launcher has reported no death; 0 if none is.
  os::Nanoseconds suspects_since() const { return suspects_ > 0 ? suspects_since_ : 0; }

  void on_message(Link& from, const Header& header, Bytes payload) noexcept override;
  std::byte* receive_buffer(Link& from, const Header& header, Size size) noexcept override;
  void on_space(Link& link) noexcept override;
  void on_failure(Link& link, const Error& why) noexcept override;

 private:
  // The fast path: an eager send that needs no request. False if it has done nothing.
  bool send_at_once(const Address& to, const Buffer& data) {
    if (to.rank == no_process || to.team.is_revoked) [[unlikely]]
      return !to.team.is_revoked;
    Peer& peer = peers_.at(*to.team.group, to.rank);
    const Size size = data.size();
    const Size cost = FlowControl::cost_of(size);
    if (size > peer.fast_limit || cost > peer.credit || !peer.is_clear()) [[unlikely]]
      return false;
    const Header header = to.envelope(MessageKind::eager);
    const auto bytes = data.host_bytes(0, size);
    const bool is_sent = bytes ? peer.link.try_send(header, *bytes) == Sent::yes
                               : fits_eager(peer.link.limits, size, false) &&
                                     send_packed(peer.link, header, Buffer(data), 0, size) == Sent::yes;
    if (!is_sent) [[unlikely]]
      return false;
    peer.credit -= cost;
    return true;
  }
  void send_and_wait(const Address& to, const Buffer& data, SendMode mode);
  RequestPtr start_slow_send(const Address& to, const Buffer& data, SendMode mode, TransferOptions options);
  SendSide send_side_of(const SendRequest& request);

  void match_or_post(ReceiveRequest& request);
  bool try_post(ReceiveRequest& request, Message* found, bool may_be_stale);
  void resume_receives();
  Message* find_unexpected(const Pattern& pattern);
  Message* find_probed(const Pattern& pattern);
  void deliver(ReceiveRequest& request, const Message& message, bool may_be_stale) noexcept;
  inline void deliver_eager(ReceiveRequest& request, Peer& from, const Status& message,
                            const std::byte* data);
  bool must_fail(ReceiveRequest& request) const;

  ReceiveRequest* take_posted(const Pattern& message) {
    return static_cast<ReceiveRequest*>(posted_.take(message));
  }
  void end_receiving(Peer& from) {
    from.receiving = nullptr;
    --receiving_count_;
  }
  void note_if_closed(const Envelope& envelope) {
    if (!failures_.any() || !failures_.closure_of(envelope.context, envelope.tag)) return;
    has_closed_messages_ = true;
    progress_.schedule(*this);
  }
  void on_unexpected(Peer& from, const Header& header, Bytes payload) noexcept;
  void on_other(Peer& from, const Header& header, Bytes payload) noexcept;
  void dispatch(Peer& from, const Header& header, Bytes payload);
  Service*& service_for(MessageKind kind) {
    return services_[static_cast<int>(kind) - static_cast<int>(MessageKind::window)];
  }

  bool poll_without_throwing() noexcept;
  void run() override;
  bool may_run_in_background() const override { return true; }
  void handle_losses() noexcept;
  void fail_requests(Peer& lost, bool is_link_up) noexcept;
  void discard_closed_messages();

  friend class Endpoint;

  Peers& peers_;
  Failures& failures_;
  Progress& progress_;
  Pool& pool_;
  PostedQueue posted_;
  UnexpectedQueue unexpected_;
  Endpoint& endpoint_;
  FlowControl flow_control_;
  RendezvousSender sender_;
  RendezvousReceiver receiver_;
  std::array<Service*, 4> services_{};
  TransferObserver* observer_ = nullptr;
  int receiving_count_ = 0;  // of peers whose eager message is matched and has partly arrived
  int suspects_ = 0;         // peers that have a `link_failure`
  os::Nanoseconds suspects_since_ = 0;
  bool has_closed_messages_ = false;  // in the unexpected queue, perhaps
};

}  // namespace weft
