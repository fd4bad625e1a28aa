// The Messenger's side towards the program. See also arrivals.cpp and losses.cpp.
#include "p2p/messenger.hpp"

#include "p2p/endpoint.hpp"

namespace weft {

Messenger::Messenger(Endpoint& endpoint)
    : peers_(endpoint.peers),
      failures_(endpoint.failures),
      progress_(endpoint.progress),
      pool_(endpoint.pool),
      endpoint_(endpoint),
      flow_control_(endpoint),
      sender_(endpoint),
      receiver_(endpoint, unexpected_, flow_control_, sender_) {
  peers_.on_loss = [this] {
    failures_.note_lost_peer();
    progress_.schedule(*this);
  };
  peers_.on_new = [this](Peer& peer) {
    if (const Error* death = failures_.death_of(peer.id())) peers_.lose(peer, copy_of(*death));
  };
}

void Messenger::start(SendRequest& request) {
  const Address& to = request.destination;
  if (const Error* failure = failures_.of(to.team, to.rank, to.tag)) request.set_error(*failure);
  if (to.rank == no_process || request.error()) return request.complete();
  Peer& peer = peers_.at(*to.team.group, to.rank);
  request.peer = &peer;
  if (observer_ && observer_->on_send(request)) [[unlikely]]
    return;
  const Size size = request.buffer.size();
  const SendSide side = send_side_of(request);
  const Protocol protocol = choose_protocol(peer.link.limits, endpoint_.node_policy, size, side,
                                            {.sees_sender_compute = request.options.is_nonblocking});
  if (protocol == Protocol::eager) {
    peer.credit -= FlowControl::cost_of(size);
    return peers_.send(peer, request);
  }
  request.awaited = protocol == Protocol::deferred_eager ? Need::Kind::credit : Need::Kind::receive;
  sender_.start(request, protocol, side);
}

SendSide Messenger::send_side_of(const SendRequest& request) {
  const Peer& peer = *request.peer;
  const NodePolicy& policy = endpoint_.node_policy;
  const Size size = request.buffer.size();
  SendSide side{.may_buffer = request.mode == SendMode::standard && flow_control_.could_buffer(size),
                .has_credit = FlowControl::has_credit(peer),
                .is_contiguous = request.buffer.host_bytes().has_value(),
                .is_on_gpu = request.buffer.device != nullptr,
                .is_one_of_many = request.options.is_one_of_many};
  if (!side.is_contiguous || !copies_in_parallel(peer.link.limits, policy) ||
      (side.may_buffer && size <= peer.link.limits.eager))
    return side;
  side.is_forwarded = receiver_.was_just_received(request.buffer) && size <= policy.forwarded_cached_max;
  return side;
}

void Messenger::send_and_wait(const Address& to, const Buffer& data, SendMode mode) {
  // A program that only sends never polls, so credit may have arrived unnoticed.
  if (mode == SendMode::standard && to.rank != no_process) {
    const Peer& peer = peers_.at(*to.team.group, to.rank);
    if (data.size() <= peer.link.limits.eager && FlowControl::cost_of(data.size()) > peer.credit)
      progress_.poll();
  }
  SendRequest request(to, data, mode);
  start(request);
  progress_.wait(request);
  request.throw_if_failed();
}

RequestPtr Messenger::start_slow_send(const Address& to, const Buffer& data, SendMode mode,
                                      TransferOptions options) {
  std::unique_ptr<SendRequest> request(new (pool_) SendRequest(to, data, mode, options));
  start(*request);
  return request;
}

// A cancel may be waiting in the link behind an RTS, so a poll comes before such a message is given out.
Message* Messenger::find_unexpected(const Pattern& pattern) {
  Message* message = unexpected_.find(pattern);
  if (!message || !message->rendezvous || !receiver_.state_of(*message).is_cancellable) [[likely]]
    return message;
  progress_.poll_transports();
  return unexpected_.find(pattern);
}

// A probe does not see a message that its sender is cancelling, or that a posted receive may yet take.
Message* Messenger::find_probed(const Pattern& pattern) {
  Message* message = unexpected_.find(pattern);
  const bool is_hidden = message && (!posted_.suspended.empty() || posted_.reserves(message->pattern) ||
                                     receiver_.state_of(*message).is_undecided);
  return is_hidden ? nullptr : message;
}

void Messenger::match_or_post(ReceiveRequest& request) {
  if (const Error* failure = failures_.of(*request.team, no_process, request.pattern.tag))
    request.set_error(*failure);
  if (request.pattern.source == no_process) request.status.source = no_process;
  if (request.pattern.source == no_process || request.error()) return request.complete();
  Message* message = find_unexpected(request.pattern);
  if (!posted_.suspended.empty() || !try_post(request, message, false)) posted_.suspended.push_back(request);
}

// `found` is the oldest unexpected message that the receive accepts. False if a sender must answer first.
bool Messenger::try_post(ReceiveRequest& request, Message* found, bool may_be_stale) {
  if (found && (posted_.reserves(found->pattern) || receiver_.state_of(*found).is_undecided)) return false;
  if (found) {
    if (receiver_.state_of(*found).is_revocable) {
      posted_.push(request);
      posted_.set_reserved(request, true);
    }
    deliver(request, *unexpected_.take(*found), may_be_stale);
  } else if (must_fail(request)) {
    request.complete();
  } else {
    posted_.push(request);
  }
  return true;
}

void Messenger::resume_receives() {
  while (!posted_.suspended.empty()) {
    auto& request = static_cast<ReceiveRequest&>(posted_.suspended.pop_front());
    try {
      if (request.is_reserved)
        posted_.push(request);
      else if (!try_post(request, unexpected_.find(request.pattern), true))
        return posted_.suspended.push_front(request);
    } catch (const std::exception&) {
      request.set_error(current_error());
      request.complete();
    }
  }
}

void Messenger::confirm_match(ReceiveRequest& request) noexcept {
  if (!request.is_reserved) return;
  posted_.set_reserved(request, false);
  posted_.remove(request);
}

void Messenger::undo_match(ReceiveRequest& request) noexcept {
  request.peer = nullptr;
  request.status = {};
  request.clear_error();
  if (request.is_reserved) {
    posted_.set_reserved(request, false);
    return request.is_cancel_pending ? cancel(request) : posted_.suspend_all();
  }
  try {
    fail(endpoint_.identity.tolerates_faults ? ErrorClass::proc_failed : ErrorClass::other,
         "the sender cancelled the message after a probe or a receive had claimed it");
  } catch (const std::exception&) {
    request.set_error(current_error());
  }
  request.complete();
}

bool Messenger::forget(ProcessId process) {
  if (!peers_.known().contains(process.key())) return true;
  Peer& peer = peers_.at(process);
  const bool is_in_use = !peer.is_clear() || peer.has_unhandled_loss || !sender_.is_idle() ||
                         !receiver_.is_idle() ||
                         std::ranges::count(unexpected_.all(), &peer, &Message::sender) > 0;
  if (is_in_use || !peer.transport.forget(peer.link)) return false;
  flow_control_.on_failure(peer);
  peers_.erase(peer, process);
  return true;
}

MessagePtr Messenger::claim(Message& probed) {
  if (probed.rendezvous) RendezvousReceiver::on_claimed(probed);
  return unexpected_.take(probed);
}

RequestPtr Messenger::start_receive(Team& team, MessagePtr&& claimed, const Buffer& into) {
  const Address from{team, claimed->pattern.source, claimed->pattern.tag};
  std::unique_ptr<ReceiveRequest> request(new (pool_) ReceiveRequest(from, into));
  deliver(*request, *std::exchange(claimed, nullptr), true);
  return request;
}

Message& Messenger::probe(const Address& from) {
  const Pattern pattern = from.pattern();
  for (;;) {
    progress_.wait_until(Awaited({Need::Kind::message, &from.team, from.rank, from.tag}), [&] {
      return find_probed(pattern) || failures_.of(from.team, from.rank, from.tag);
    });
    if (Message* message = try_probe(from)) return *message;
  }
}

Message* Messenger::try_probe(const Address& from) {
  const Pattern pattern = from.pattern();
  const bool is_there = progress_.test([&] { return find_probed(pattern); }) && find_unexpected(pattern);
  Message* message = is_there ? find_probed(pattern) : nullptr;
  failures_.throw_if_any(from.team, message ? no_process : from.rank, from.tag);
  return message;
}

void Messenger::cancel(SendRequest& request) noexcept {
  if (request.rendezvous) return sender_.cancel(*request.rendezvous);
  if (!request.is_linked()) return;
  Peer& peer = *request.peer;
  peers_.unqueue(request);
  const Size cost = FlowControl::cost_of(request.buffer.size());
  request.status.cancelled = true;
  request.complete();
  sender_.on_credit(peer, cost);
}

void Messenger::cancel(ReceiveRequest& request) noexcept {
  request.is_cancel_pending = true;
  if (!request.is_linked() || request.is_reserved) return;
  posted_.remove(request);
  request.status.cancelled = true;
  request.complete();
}

void Messenger::cancel_receives() {
  for (PostedReceive* receive : posted_.all()) cancel(static_cast<ReceiveRequest&>(*receive));
  sender_.close();
}

std::vector<const Transfer*> Messenger::open_transfers() const {
  std::vector<const Transfer*> all;
  sender_.list_transfers(all);
  receiver_.list_transfers(all);
  for (const PostedReceive* receive : posted_.all())
    all.push_back(static_cast<const ReceiveRequest*>(receive));
  return all;
}

// The callers have a transfer under way that an exception must not cut short. A transport's error that
// lasts is thrown again by the next ordinary poll.
bool Messenger::poll_without_throwing() noexcept {
  try {
    const bool worked = progress_.poll_transports();
    handle_losses();
    sender_.expire_cancels();
    return worked;
  } catch (const std::exception&) {
    return false;
  }
}

void Messenger::poll_until(FunctionRef<bool()> done) noexcept {
  while (!done())
    if (!poll_without_throwing() && !done()) endpoint_.scheduler.sleep({}, 100 * os::microsecond);
}

void Messenger::drain(bool precedes_final_barrier) {
  const Described awaited([&](WaitRecord& record) {
    sender_.describe(record);
    std::vector<const Transfer*> receives;
    receiver_.list_transfers(receives);
    for (const Transfer* receive : receives) receive->describe(record);
  });
  progress_.wait_until(awaited, [&] {
    const bool is_all_sent =
        precedes_final_barrier ? sender_.has_only_unmatched_detached() : sender_.is_idle();
    return is_all_sent && receiver_.is_idle() && receiving_count_ == 0 && !peers_.has_backlog();
  });
}

}  // namespace weft
