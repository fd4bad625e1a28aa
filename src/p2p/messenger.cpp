// What the program asks for. What arrives from peers is handled in arrivals.cpp.
#include "p2p/messenger.hpp"

namespace weft {

void Messenger::start(SendRequest& request) {
  if (request.destination.rank == no_process) return request.complete();
  Peer& peer = peers_.at(*request.team->group, request.destination.rank);
  request.peer = &peer;
  const Size size = request.buffer.size();
  if (peer.failure) {
    request.set_error(*peer.failure);
    request.complete();
  } else if (request.mode == SendMode::standard && may_go_eagerly(peer, request.buffer)) {
    peer.credit -= cost_of(size);
    peers_.send(peer, request);
  } else {
    rendezvous_.offer(request);
  }
}

void Messenger::send_and_wait(const Address& to, const Buffer& data, SendMode mode) {
  // A program that only sends never polls, so its credit may be lying unread.
  if (mode == SendMode::standard && lacks_credit(to, data)) progress_.poll();
  SendRequest request(to, data, mode);
  start(request);
  progress_.wait(request);
  request.throw_if_failed();
}

bool Messenger::lacks_credit(const Address& to, const Buffer& data) {
  const Peer& peer = peers_.at(*to.team.group, to.rank);
  return is_small_for(peer.link, data) && !may_go_eagerly(peer, data);
}

RequestPtr Messenger::start_slow_send(const Address& to, const Buffer& data, SendMode mode) {
  std::unique_ptr<SendRequest> request(new (pool_) SendRequest(to, data, mode));
  start(*request);
  return request;
}

void Messenger::match_or_post(ReceiveRequest& request) {
  if (request.pattern.source == no_process) {
    request.status.source = no_process;
    request.complete();
  } else if (Message* message = unexpected_.find(request.pattern)) {
    deliver(request, *unexpected_.take(*message));
  } else if (const Error* failure = failure_of(*request.team, request.pattern.source)) {
    request.set_error(*failure);
    request.complete();
  } else {
    posted_.push(request);
  }
}

const Error* Messenger::failure_of(const Team& team, int source) {
  if (!first_lost_) return nullptr;
  if (source != any_source) return peers_.at(*team.group, source).failure.get();
  return team.group->rank_of(first_lost_->id()) ? first_lost_->failure.get() : nullptr;
}

RequestPtr Messenger::start_receive(Team& team, MessagePtr claimed, const Buffer& into) {
  const Address from{team, claimed->pattern.source, claimed->pattern.tag};
  std::unique_ptr<ReceiveRequest> request(new (pool_) ReceiveRequest(from, into));
  deliver(*request, *claimed);
  return request;
}

Message& Messenger::probe(const Address& from) {
  Message* message = nullptr;
  const Error* failure = nullptr;
  progress_.wait_until(Awaited({Need::Kind::message, &from.team, from.rank, from.tag}), [&] {
    message = unexpected_.find(from.pattern());
    failure = message ? nullptr : failure_of(from.team, from.rank);
    return message || failure;
  });
  if (failure) throw Error(*failure);
  return *message;
}

Message* Messenger::try_probe(const Address& from) {
  const auto find = [&] { return unexpected_.find(from.pattern()); };
  return progress_.test(find) ? find() : nullptr;
}

void Messenger::cancel(SendRequest& request) {
  if (request.is_done() || request.is_accepted) return;
  if (request.ticket) return peers_.send(*request.peer, notice(MessageKind::withdraw, *request.ticket));
  peers_.unqueue(request);
  request.peer->credit += cost_of(request.buffer.size());
  request.status.cancelled = true;
  request.complete();
}

void Messenger::cancel(ReceiveRequest& request) {
  if (!request.is_linked()) return;
  posted_.remove(request);
  request.status.cancelled = true;
  request.complete();
}

void Messenger::cancel_receives() {
  for (PostedReceive* receive : posted_.all()) cancel(static_cast<ReceiveRequest&>(*receive));
}

std::vector<const Transfer*> Messenger::open_transfers() const {
  std::vector<const Transfer*> all = rendezvous_.transfers();
  for (const PostedReceive* receive : posted_.all())
    all.push_back(static_cast<const ReceiveRequest*>(receive));
  return all;
}

void Messenger::drain() {
  class Unsent final : public Waitable {
   public:
    explicit Unsent(const Rendezvous& rendezvous) : rendezvous_(rendezvous) {}
    void describe(WaitRecord& record) const override { rendezvous_.describe(record); }

   private:
    const Rendezvous& rendezvous_;
  };
  progress_.wait_until(Unsent(rendezvous_), [&] { return rendezvous_.is_idle() && !peers_.has_backlog(); });
}

}  // namespace weft
