#include "p2p/rendezvous_receiver.hpp"

#include "node/memory.hpp"
#include "p2p/endpoint.hpp"
#include "p2p/staged_receive.hpp"

namespace weft {

// One message, from its RTS to its last byte. As a Completion it is the read.
class RendezvousReceive final : public Pooled, Completion {
 public:
  RendezvousReceive(RendezvousReceiver& owner, Peer& from, const Rts& announcement)
      : peer(from), rts(announcement), owner_(owner) {}

  bool is_short() const { return fits_eager(peer.link.limits, rts.size, rts.sender.is_contiguous); }
  // True if the message came as an RTS only for lack of credit.
  bool is_deferred() const { return rts.sender.may_buffer && is_short(); }

  // A cancel cannot come before the end of the prefix.
  bool may_be_cancelled() const {
    return rts.is_cancellable && !has_data_ && early_bytes_ == rts.prefix && !rts.needs_no_answer();
  }
  bool is_undecided() const { return is_undecided_ && !peer.failure; }

  void wait_in_queue(Message& queued) {
    message_ = &queued;
    queued.rendezvous = this;
    needs_credit_ = is_deferred();
    if (rts.prefix > 0) FlowControl::hold(peer, rts.prefix);
    holds_prefix_ = rts.prefix > 0;
  }

  void on_claimed() {
    message_ = nullptr;
    if (rts.is_revocable()) send(MessageKind::matched);
  }

  void match(ReceiveRequest& receive, const Status& status, bool may_be_stale) noexcept {
    if (TransferObserver* observer = endpoint().messenger.observer()) [[unlikely]]
      observer->on_match(receive, peer, status);
    message_ = nullptr;
    request = &receive;
    receive.set_interrupted(false);
    ++owner_.matched_count_;
    owner_.matched_bytes_ += rts.size;
    owner_.last_received_ = receive.buffer.base;
    end_deferral();
    missing_ = receive.accept(peer, status);
    if (has_data_) {
      FlowControl::unhold(peer, rts.size);
      return deliver_deferred(data_.get());
    }
    const bool is_whole = rts.needs_no_answer() && early_bytes_ == rts.size;  // it outlives its sender
    if (rts.prefix > 0 && (is_whole || !peer.failure) && !is_revoked_) return match_with_prefix();
    return_prefix_credit();
    if (peer.failure) return on_failure(false);
    if (is_revoked_) return end_if_done();
    if (missing_ == 0) {
      // The acknowledgement shows that the send was not revoked, since a revoke would arrive first.
      awaits_ack_ = rts.is_revocable();
      send(MessageKind::fin, rts.size, awaits_ack_);
      return end_if_done();
    }
    if (missing_ < rts.size) send(MessageKind::fin, rts.size - missing_);
    start_transfer(may_be_stale);
  }

  void on_message(const ControlHeader& header, Bytes payload) {
    switch (header.kind) {
      case MessageKind::deferred_data: return on_deferred_data(payload);
      case MessageKind::cancel: return on_cancel(header.flag);
      case MessageKind::keep: is_undecided_ = false; return;
      case MessageKind::revoke:
        if (message_) return drop();
        is_revoked_ = true;
        if (staged_) staged_->give_up(false);
        break;
      case MessageKind::fin_ack: awaits_ack_ = false; break;
      case MessageKind::written:
        staged_ ? staged_->on_written(read_payload<Size>(payload), header.amount)
                : count_arrived(header.amount);
        endpoint().messenger.confirm_match(*request);
        break;
      default:
        if (header.amount < rts.prefix) return on_prefix(header.amount, payload);
        staged_ ? staged_->on_fragment(header.amount, payload) : on_fragment(header.amount, payload);
        endpoint().messenger.confirm_match(*request);
    }
    end_if_done();
  }

  std::byte* receive_buffer(Size offset, Size size) const {
    if (offset < rts.prefix && (!request || offset + size > request->buffer.size())) return nullptr;
    if (!request) reject_message("data that was not asked for");
    if (staged_ && offset >= rts.prefix) return staged_->receive_buffer(offset, size);
    check_range(request->buffer.size(), offset, size);
    const auto bytes = request->buffer.host_bytes(offset, size);
    return bytes ? bytes->data() : nullptr;
  }

  // A peer that is still running may be writing into an exposed buffer, so that receive goes on.
  void on_failure(bool is_link_up) {
    if (!request || (is_link_up && key_ && read_size_ == 0)) return;
    request->set_error(*peer.failure);
    if (staged_) staged_->give_up(is_link_up);
    missing_ = is_link_up && key_ ? std::max<Size>(0, missing_ - read_size_) : 0;
    read_size_ = 0;
    awaits_ack_ = is_revoked_ = false;
    end_if_done();
  }

  Peer& peer;
  const Rts rts;
  ReceiveRequest* request = nullptr;
  std::unique_ptr<gpu::Offer> offer;  // from a GpuRts

 private:
  enum class Reading : std::uint8_t { nothing, cancel_count, data };
  struct ReleaseToPool {
    void operator()(std::byte* block) const { Pool::release(block); }
  };

  Endpoint& endpoint() const { return owner_.endpoint_; }
  void send(MessageKind kind, Size amount = 0, bool flag = false) {
    endpoint().peers.send(peer, control(kind, rts.id, amount, flag));
  }
  void send_cts(Size offset, Size size, const RemoteMemory& memory = {}) {
    const Cts cts{offset, owner_.flow_control_.credit_for_cts(peer), memory};
    endpoint().peers.send(peer, control(MessageKind::cts, rts.id, size), payload_of(cts));
  }

  void match_with_prefix() {
    const Size rest = std::max<Size>(0, missing_ - rts.prefix);
    const Size unwanted = rts.size - rts.prefix - rest;
    owe_prefix_credit();
    if (rest > 0) ask_for(rest);
    if ((rest == 0 || unwanted > 0) && !rts.needs_no_answer()) send(MessageKind::fin, unwanted);
    if (!rts.needs_no_answer()) owner_.flow_control_.return_if_due(peer);
    store_prefix(0, bytes_at(data_.get(), early_bytes_));
  }

  // From the pool, which keeps large blocks and so spares them their page faults.
  void allocate_data(Size size) { data_.reset(static_cast<std::byte*>(endpoint().pool.allocate(size))); }

  void on_prefix(Size offset, Bytes payload) {
    check_range(rts.prefix, offset, std::ssize(payload));
    if (request) return store_prefix(offset, payload);
    if (!data_) allocate_data(rts.prefix);
    std::copy(payload.begin(), payload.end(), data_.get() + offset);
    early_bytes_ += std::ssize(payload);
  }

  // As much as the receive has space for.
  void store_prefix(Size offset, Bytes payload) {
    const Size fitting = std::min(request->buffer.size() - offset, std::ssize(payload));
    if (fitting > 0 && missing_ > 0) on_fragment(offset, payload.first(fitting));
    end_if_done();
  }

  void owe_prefix_credit() {
    if (std::exchange(holds_prefix_, false)) FlowControl::unhold(peer, rts.prefix);
    FlowControl::owe(peer, rts.prefix);
  }
  void return_prefix_credit() {
    if (rts.prefix == 0) return;
    owe_prefix_credit();
    owner_.flow_control_.return_if_due(peer);
  }

  // For the `size` bytes behind the prefix. A short message is not staged: if deferred, it may come whole.
  void ask_for(Size size) {
    if (!request->buffer.device || is_short()) return send_cts(rts.prefix, size);
    endpoint().peers.try_or_lose(peer, [&] {
      staged_ = std::make_unique<StagedReceive>(endpoint().peers, peer, rts, request->buffer, size,
                                                [this] { end_if_done(); });
      missing_ -= size;
    });
  }

  void on_fragment(Size offset, Bytes payload) {
    if (payload.data() != receive_buffer(offset, std::ssize(payload)))
      request->buffer.copy_in(offset, payload.data(), std::ssize(payload));
    count_arrived(std::ssize(payload));
  }

  // A sender takes back its buffer only while it awaits the answer to a cancel. So a copy from its GPU is
  // valid if at its end the sender awaits none, and this message has not been cancelled.
  bool is_sender_cancelling() const {
    NodeMemory* node = endpoint().node_memory;
    return rts.is_cancellable && node->cancelling_flag(*node->local_index_of(peer.id()));
  }

  // False unless it has started to copy straight from the sender's GPU.
  bool read_from_gpu() {
    if (!offer || is_contested_ || is_sender_cancelling()) return false;
    gpu::Context& context = gpu::Context::of(request->buffer);
    if (peer.id() != endpoint().identity.self) {
      endpoint().peers.try_or_lose(
          peer, [&] { mapping_ = endpoint().gpus->imports.map(context, peer.id(), *offer, missing_); });
      if (!mapping_) return false;
    }
    reading_ = Reading::data;
    read_size_ = missing_;
    context.start(gpu::Direction::in, request->buffer, 0, (mapping_ ? mapping_->start : 0) + offer->offset,
                  missing_, *this);
    return true;
  }

  // A program that waits for its send at once needs a moment to get from the one call into the other, and
  // may start other sends first. It is given a small part of the time that the copy takes.
  bool is_sender_computing(Protocol if_waiting) {
    const NodeMemory* node = endpoint().node_memory;
    if (rts.started_at == 0 || !peer.link.limits.copies_by_cpu || !node) return false;
    const os::Scheduler& clock = endpoint().scheduler;
    os::Nanoseconds deadline = std::min(rts.started_at, clock.now()) +
                               std::clamp<Size>(missing_ / 64, os::microsecond, 50 * os::microsecond);
    // The ranks of an exchange tend to wait at about the same time, and a stream then saves about 1 ns for
    // each 8 bytes. A call spends that much on a late sender, but on no second one, since it does not poll.
    const std::uint64_t call = endpoint().progress.trail().count;
    if (if_waiting == Protocol::stream && !owner_.sender_.is_idle() && call != owner_.late_sender_call_ &&
        node->policy().has_core_each() && node->is_waiting(endpoint().identity.self) &&
        node->activity_of(peer.id()) == Activity::computing)
      deadline = std::max(deadline, clock.now() + std::min<Size>(missing_ / 8, os::millisecond));
    while (!node->is_waiting(peer.id()))
      if (clock.now() >= deadline) {
        owner_.late_sender_call_ = call;
        return true;
      }
    return false;
  }

  // False unless the message was in its sender's CopyAheadBuffer.
  bool read_copy_ahead() {
    NodeMemory* node = endpoint().node_memory;
    if (!node || !rts.is_cancellable || !CopyAheadBuffer::takes(node->policy(), rts.size)) return false;
    const std::optional<int> sender = node->local_index_of(peer.id());
    const auto send = static_cast<std::uint64_t>(rts.id);
    std::byte* data =
        sender ? node->copy_ahead_buffer(*sender).find(CopyAheadBuffer::tag_of(*sender, send)) : nullptr;
    if (!data) return false;
    if (const auto into = request->buffer.host_bytes())
      stream_from_shared(node->policy(), into->data(), data, missing_, stores_for(node->policy(), rts.size));
    else
      request->buffer.copy_in(0, data, missing_);
    endpoint().peers.send_quietly(peer, control(MessageKind::fin, rts.id, std::exchange(missing_, 0)));
    return true;
  }

  void start_transfer(bool may_be_stale) {
    if (request->buffer.device) [[unlikely]]
      return read_from_gpu() ? void() : ask_for(missing_);
    if (read_copy_ahead()) return end_if_done();
    if (peer.link.limits.copies_by_cpu && owner_.matched_bytes_ >= endpoint().node_policy.uncached_total_min)
      bypass_.emplace(endpoint().node_memory, true);
    const Buffer& into = request->buffer;
    ReceiveSide own{into.host_bytes().has_value(), !owner_.sender_.is_idle(), request->is_one_of_many,
                    endpoint().progress_thread.is_this_thread()};
    const auto choose = [&] {
      return choose_protocol(peer.link.limits, endpoint().node_policy, missing_, rts.sender, own);
    };
    if (const Protocol if_waiting = choose(); own.is_contiguous && if_waiting != Protocol::get)
      own.sees_sender_compute = is_sender_computing(if_waiting);
    own.sees_sender_serve = own.sees_sender_compute && endpoint().node_memory->is_serving(peer.id());
    Protocol protocol = choose();
    const bool only_writes = rts.is_revocable() || rts.sender.is_on_gpu;  // the sender lets nobody read
    if (is_contested_ || (rts.memory.address == 0 && !only_writes)) protocol = Protocol::stream;
    if (rts.is_revocable() && protocol != Protocol::stream) protocol = Protocol::put;
    if (protocol == Protocol::put || protocol == Protocol::split_copy)
      endpoint().peers.try_or_lose(peer,
                                   [&] { key_ = peer.transport.expose(*into.host_bytes(0, missing_)); });
    else if (protocol != Protocol::get)
      return send_cts(0, missing_);

    if (!key_ && only_writes) return send_cts(0, missing_);
    read_size_ = !key_ ? missing_ : protocol == Protocol::put ? 0 : round_up(missing_ / 2, 4 * KiB);
    if (key_) send_cts(read_size_, missing_ - read_size_, {into.address(), *key_});
    if (read_size_ == 0) return;
    // A detached send has withdrawn its buffer, and reading that can break the link.
    may_be_stale && !has_lease() ? read_cancel_count() : read_data();
  }

  // A read needs no help from the sender, who may have detached the send meanwhile. A sender does that only
  // after its count of unanswered cancels has been above 0 for `cancel_timeout`. So reading a count of 0
  // gives a lease: all reads that end within that time are valid. Half of it is left for the clocks to
  // differ.
  bool has_lease() const {
    return !rts.is_cancellable || offer || endpoint().scheduler.now() < peer.lease_end;
  }

  void read_cancel_count() {
    count_read_at_ = endpoint().scheduler.now();
    read(Reading::cancel_count, mutable_bytes_at(&cancel_count_, sizeof cancel_count_), rts.cancel_count);
  }
  void read_data() { read(Reading::data, *request->buffer.host_bytes(0, read_size_), rts.memory); }

  void read(Reading what, MutableBytes into, const RemoteMemory& from) {
    assert(!is_contested_);
    reading_ = what;
    bool is_started = false;
    endpoint().peers.try_or_lose(peer,
                                 [&] { is_started = peer.link.read(into, from.address, from.key, *this); });
    if (!is_started) on_transferred(false);
  }

  void on_transferred(bool success) override {
    if (reading_ == Reading::data && is_contested_) send(MessageKind::matched, 0, true);
    const bool was_count = std::exchange(reading_, Reading::nothing) == Reading::cancel_count;
    mapping_ = nullptr;
    if (peer.failure || is_revoked_) return end_if_done();
    if (!success || is_contested_ || (was_count && cancel_count_ != 0) || (offer && is_sender_cancelling()))
      return ask_for(std::exchange(read_size_, 0));
    if (was_count) peer.lease_end = std::max(peer.lease_end, count_read_at_ + cancel_timeout / 2);
    if (was_count && !has_read_) return read_data();
    has_read_ = true;
    if (!was_count && !has_lease()) return read_cancel_count();
    // Only the program waits for a cancellable send, so its FIN need not wake the sender's progress thread.
    const Header fin = control(MessageKind::fin, rts.id, read_size_);
    rts.is_cancellable ? endpoint().peers.send_quietly(peer, fin) : endpoint().peers.send(peer, fin);
    missing_ -= std::exchange(read_size_, 0);
    end_if_done();
  }

  void count_arrived(Size bytes) {
    check_range(missing_, 0, bytes);
    missing_ -= bytes;
  }

  void end_deferral() {
    if (std::exchange(needs_credit_, false)) owner_.flow_control_.end_deferral(peer, rts.size);
  }

  void on_deferred_data(Bytes payload) {
    if (!is_deferred() || has_data_ || std::ssize(payload) != rts.size)
      reject_message("data of the wrong size");
    if (request) return deliver_deferred(payload.data());
    allocate_data(rts.size);
    std::copy(payload.begin(), payload.end(), data_.get());
    has_data_ = true;
    FlowControl::hold(peer, rts.size);
    end_deferral();
  }

  void deliver_deferred(const std::byte* data) {
    request->buffer.copy_in(0, data, std::exchange(missing_, 0));
    owner_.flow_control_.on_consumed(peer, rts.size);
    end_if_done();
  }

  void on_cancel(bool sender_decides) {
    is_contested_ = true;
    if (!message_) {
      // The answer lets the sender withdraw its buffer, so it waits for a read that is under way.
      if (reading_ != Reading::data) send(MessageKind::matched, 0, true);
      return;
    }
    is_undecided_ = sender_decides;
    send(sender_decides ? MessageKind::unmatched : MessageKind::cancelled);
    if (!sender_decides) drop();
  }

  // Deletes the unexpected message, and this object.
  void drop() {
    owner_.unexpected_.take(*message_);
    return_prefix_credit();
    end_deferral();
    owner_.receives_.erase({peer.id().key(), rts.id});
  }

  // Deletes this object if the message has arrived, or will never do so.
  void end_if_done() {
    if (!request || reading_ != Reading::nothing || (!is_revoked_ && (missing_ > 0 || awaits_ack_))) return;
    if (staged_ && !staged_->is_done()) return;
    if (key_) peer.transport.withdraw(*key_);
    if (rts.needs_no_answer()) owner_.flow_control_.return_later(peer);
    --owner_.matched_count_;
    owner_.matched_bytes_ -= rts.size;
    const auto self = owner_.receives_.extract({peer.id().key(), rts.id});
    if (is_revoked_) return endpoint().messenger.undo_match(*request);
    endpoint().messenger.confirm_match(*request);
    request->complete();
  }

  RendezvousReceiver& owner_;
  Message* message_ = nullptr;                      // while in the unexpected queue
  std::unique_ptr<std::byte, ReleaseToPool> data_;  // deferred data or a prefix that came before the receive
  std::optional<RemoteKey> key_;                    // while the receive buffer is exposed
  std::optional<CacheBypass> bypass_;               // if the matched messages overfill the caches
  std::unique_ptr<StagedReceive> staged_;
  gpu::Imports::Mapping mapping_;  // while the sender's GPU is read
  Size missing_ = 0;               // bytes that the receive still waits for, apart from those of `staged_`
  Size read_size_ = 0;             // those of them, from the front, that are being read
  Size early_bytes_ = 0;           // of the prefix in `data_`
  std::uint64_t cancel_count_ = 0;
  os::Nanoseconds count_read_at_ = 0;
  Reading reading_ = Reading::nothing;
  bool needs_credit_ = false;
  bool has_data_ = false;
  bool holds_prefix_ = false;
  bool has_read_ = false;
  bool awaits_ack_ = false;
  bool is_contested_ = false;  // a cancel has come, so the send buffer may change at any time
  bool is_undecided_ = false;
  bool is_revoked_ = false;
};

RendezvousReceiver::RendezvousReceiver(Endpoint& endpoint, UnexpectedQueue& unexpected,
                                       FlowControl& flow_control, const RendezvousSender& sender)
    : endpoint_(endpoint), unexpected_(unexpected), flow_control_(flow_control), sender_(sender) {}
RendezvousReceiver::~RendezvousReceiver() = default;

void RendezvousReceiver::on_rts(Peer& from, const Envelope& envelope, Bytes payload, PostedQueue& posted) {
  const bool has_offer = payload.size() == sizeof(GpuRts);
  const auto rts = read_payload<Rts>(has_offer ? payload.first(sizeof(Rts)) : payload);
  check_range(rts.size, 0, rts.prefix);
  std::unique_ptr<RendezvousReceive> made(new (endpoint_.pool) RendezvousReceive(*this, from, rts));
  if (has_offer) made->offer = std::make_unique<gpu::Offer>(read_payload<GpuRts>(payload).offer);
  RendezvousReceive& receive = *(receives_[{from.id().key(), rts.id}] = std::move(made));
  auto* request = static_cast<ReceiveRequest*>(posted.find_or_suspend(pattern_of(envelope)));
  if (request) rts.is_revocable() ? posted.set_reserved(*request, true) : posted.remove(*request);
  if (!request) {
    MessagePtr message = Message::make(endpoint_.pool, &from, pattern_of(envelope), envelope.signature, {});
    message->size = rts.size;
    receive.wait_in_queue(*message);
    unexpected_.push(std::move(message));
  }
  if (receive.is_deferred()) flow_control_.on_deferral(from, rts.size, request != nullptr);
  if (request) receive.match(*request, status_of(envelope, rts.size), true);
}

void RendezvousReceiver::on_claimed(const Message& message) noexcept { message.rendezvous->on_claimed(); }

void RendezvousReceiver::match(const Message& message, ReceiveRequest& request, bool may_be_stale) noexcept {
  message.rendezvous->match(request, message.status(), may_be_stale);
}

RendezvousReceiver::RtsState RendezvousReceiver::state_of(const Message& message) const {
  const RendezvousReceive* receive = message.rendezvous;
  if (!receive) return {};
  return {receive->rts.is_revocable(), receive->may_be_cancelled(), receive->is_undecided(),
          receive->rts.is_synchronous};
}

RendezvousReceive* RendezvousReceiver::find(const Peer& from, TransferId id) const {
  const auto found = receives_.find({from.id().key(), id});
  return found == receives_.end() ? nullptr : found->second.get();
}

// A message about a transfer that has ended is normal: it has crossed the FIN.
void RendezvousReceiver::on_message(Peer& from, const ControlHeader& header, Bytes payload) {
  if (RendezvousReceive* receive = find(from, header.id))
    receive->on_message(header, payload);
  else if (header.kind == MessageKind::cancel)
    endpoint_.peers.send(from, control(MessageKind::matched, header.id, 0, true));
  else if (header.kind == MessageKind::deferred_data)
    flow_control_.on_consumed(from, std::ssize(payload));
  if (header.kind == MessageKind::deferred_data) flow_control_.review(from);
}

std::byte* RendezvousReceiver::receive_buffer(Peer& from, const ControlHeader& fragment, Size size) {
  const RendezvousReceive* receive = find(from, fragment.id);
  return receive ? receive->receive_buffer(fragment.amount, size) : nullptr;
}

void RendezvousReceiver::on_failure(Peer& lost, bool is_link_up) noexcept {
  for (auto next = receives_.begin(); next != receives_.end();)
    if (RendezvousReceive& receive = *(next++)->second; &receive.peer == &lost)
      receive.on_failure(is_link_up);
}

void RendezvousReceiver::mark_failed(const Failures& failures) noexcept {
  for (const auto& [key, receive] : receives_)
    if (ReceiveRequest* request = receive->request)
      if (const Error* failure = failures.of(*request->team, no_process, request->status.tag))
        request->set_error(*failure);
}

void RendezvousReceiver::list_transfers(std::vector<const Transfer*>& all) const {
  for (const auto& [key, receive] : receives_)
    if (receive->request) all.push_back(receive->request);
}

}  // namespace weft
