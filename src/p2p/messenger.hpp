// Sends, receives and probes. Arguments have been checked by the caller; `no_process` is allowed.
//
// A small message goes at once if the receiver's allowance for this sender has room. Any other is only
// offered, and moves when its receive is posted (rendezvous.hpp). So a flood slows its sender, while
// every message can still be matched out of turn.
#pragma once

#include <optional>

#include "p2p/progress.hpp"
#include "p2p/rendezvous.hpp"
#include "p2p/transfer.hpp"

namespace weft {

// Handles the messages of one MessageKind that bypass matching. Called from inside a poll: it may send,
// but not wait or call user code.
class Service {
 public:
  virtual void on_message(Peer& from, const Header& header, Bytes payload) = 0;
  virtual std::byte* receive_buffer(Peer& /*from*/, const Header&, Size /*size*/) { return nullptr; }
  virtual void on_failure(Peer& /*peer*/, const Error& /*why*/) {}

 protected:
  ~Service() = default;
};

class Messenger final : public Sink, Pinned {
 public:
  Messenger(Peers& peers, Progress& progress, Pool& pool)
      : peers_(peers), progress_(progress), pool_(pool), rendezvous_(peers, pool) {}

  // The blocking forms throw what the others leave in their request.
  void send(const Address& to, const Buffer& data, SendMode mode = SendMode::standard) {
    if (mode != SendMode::standard || !send_at_once(to, data)) send_and_wait(to, data, mode);
  }
  // Null if the send is complete already.
  RequestPtr start_send(const Address& to, const Buffer& data, SendMode mode = SendMode::standard) {
    if (mode == SendMode::standard && send_at_once(to, data)) return nullptr;
    return start_slow_send(to, data, mode);
  }

  // `status` is filled in also when this throws.
  void receive(const Address& from, const Buffer& into, Status& status) {
    ReceiveRequest request(from, into);
    start(request);
    progress_.wait(request);
    status = request.status;
    request.throw_if_failed();
  }
  RequestPtr start_receive(const Address& from, const Buffer& into) {
    std::unique_ptr<ReceiveRequest> request(new (pool_) ReceiveRequest(from, into));
    start(*request);
    return request;
  }

  // For callers that hold the request themselves. It may be done when these return.
  void start(SendRequest& request);
  void start(ReceiveRequest& request) {
    if (unexpected_.empty() && request.pattern.source != no_process && !first_lost_) [[likely]]
      posted_.push(request);
    else
      match_or_post(request);
  }

  // The message stays in the queue, and the pointer is good until the lock is let go. The source must
  // not be `no_process`.
  Message& probe(const Address& from);
  Message* try_probe(const Address& from);
  // Matched probes: takes a probed message out of the queue, and later receives it.
  MessagePtr claim(Message& probed) { return unexpected_.take(probed); }
  RequestPtr start_receive(Team& team, MessagePtr claimed, const Buffer& into);

  void cancel(SendRequest& request);
  void cancel(ReceiveRequest& request);

  void set_service(MessageKind kind, Service* service) { service_slot(kind) = service; }

  // Waits until nothing is left to send, also for requests that were abandoned.
  void drain();
  // Cancels the receives that are still posted, at the end.
  void cancel_receives();

  std::vector<Message*> unexpected_messages() const { return unexpected_.all(); }
  // The posted receives, and both sides of each rendezvous.
  std::vector<const Transfer*> open_transfers() const;
  // The first link to another process that failed, if any has.
  const Peer* lost_peer() const { return first_lost_; }

  void on_message(Link& from, const Header& header, Bytes payload) override;
  std::byte* receive_buffer(Link& from, const Header& header, Size size) override;
  void on_room(Link& link) override { peers_.on_room(peers_.at(link)); }
  void on_failure(Link& link, const Error& why) override;

  // What an eager message costs its receiver, should it have to be kept.
  static constexpr Size cost_of(Size bytes) { return bytes + 128; }

 private:
  static bool may_go_eagerly(const Peer& peer, const Buffer& data) {
    return is_small_for(peer.link, data) && cost_of(data.size()) <= peer.credit;
  }

  bool send_at_once(const Address& to, const Buffer& data) {
    if (to.rank == no_process) [[unlikely]]
      return true;
    Peer& peer = peers_.at(*to.team.group, to.rank);
    const Size size = data.size();
    if (size > peer.link.limits.eager || cost_of(size) > peer.credit || !peer.is_clear()) [[unlikely]]
      return false;
    const Header header = to.envelope(MessageKind::eager);
    const bool is_sent =
        data.is_contiguous()
            ? peer.link.try_send(header, bytes_at(data.start(), size)) == Sent::yes
            : is_small_for(peer.link, data) && send_packed(peer.link, header, data, 0, size) == Sent::yes;
    if (!is_sent) [[unlikely]]
      return false;
    peer.credit -= cost_of(size);
    return true;
  }
  void send_and_wait(const Address& to, const Buffer& data, SendMode mode);
  bool lacks_credit(const Address& to, const Buffer& data);
  RequestPtr start_slow_send(const Address& to, const Buffer& data, SendMode mode);

  void match_or_post(ReceiveRequest& request);
  void deliver(ReceiveRequest& request, const Message& message);
  inline void deliver_eager(ReceiveRequest& request, Peer& from, const Status& message,
                            const std::byte* data);
  void accept_offer(ReceiveRequest& request, Peer& from, const Status& message, const Offer& offer);
  void return_credit(Peer& to);
  const Error* failure_of(const Team& team, int source);

  ReceiveRequest* take_posted(const Pattern& message) {
    return static_cast<ReceiveRequest*>(posted_.take(message));
  }
  void on_offer(Peer& from, const Envelope& envelope, Bytes payload);
  void on_withdraw(Peer& from, Ticket ticket);
  void on_other(Peer& from, const Header& header, Bytes payload);
  void keep(Peer& from, const Header& header, Size size, Bytes payload);
  Service*& service_slot(MessageKind kind) { return services_[kind == MessageKind::window ? 0 : 1]; }

  Peers& peers_;
  Progress& progress_;
  Pool& pool_;
  PostedQueue posted_;
  UnexpectedQueue unexpected_;
  const Peer* first_lost_ = nullptr;
  Rendezvous rendezvous_;
  std::array<Service*, 2> services_{};
};

}  // namespace weft
