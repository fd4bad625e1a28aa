#include "p2p/rendezvous_sender.hpp"

#include "node/memory.hpp"
#include "p2p/endpoint.hpp"
#include "p2p/stream.hpp"

namespace weft {

// One send, from its RTS to its last byte. As an Outgoing it is the RTS, or the data of a deferred message.
class RendezvousSend final : public Pooled,
                             public Outgoing,
                             public Hook<Peer>,
                             public Hook<RendezvousSender> {
 public:
  RendezvousSend(RendezvousSender& owner, SendRequest& started, const Rts& announcement)
      : peer(*started.peer),
        request(&started),
        rts(announcement),
        owner_(owner),
        data_(started.buffer),
        unclaimed_(rts.size),
        unsent_(rts.size) {
    ++peer.rendezvous_sends;
  }
  ~RendezvousSend() {
    --peer.rendezvous_sends;
    if (owner_.next_ahead_ == this) owner_.next_ahead_ = nullptr;
    if (ahead_) ahead_->release();
  }

  // A send that can be revoked or is deferred could end without a FIN, while its copy is being read.
  bool may_copy_ahead(const NodePolicy& policy) const {
    return CopyAheadBuffer::takes(policy, rts.size) && rts.sender.is_contiguous &&
           !fits_eager(peer.link.limits, rts.size, true) && may_detach_unmatched() &&
           copies_in_parallel(peer.link.limits, policy);
  }
  // A peer that polls may be reading the send buffer already.
  bool copy_ahead(NodeMemory& node) {
    if (is_matched_ || is_cancelling_ || node.is_serving(peer.id())) return false;
    if (node.activity_of(peer.id()) != Activity::computing) return false;
    CopyAheadBuffer& buffer = node.copy_ahead_buffer(node.local_index());
    const std::uint64_t tag = buffer.tag_of(node.local_index(), static_cast<std::uint64_t>(rts.id));
    if (!buffer.try_fill(node.policy(), tag, *data_.host_bytes())) return false;
    ahead_ = &buffer;
    return true;
  }

  // A prefix keeps the link busy until the CTS has come, unless other messages do. A blocking call answers a
  // CTS at once, and gains only if it needs none. Half of the credit is left to small messages.
  void choose_prefix() {
    // With a prefix, each send of a series could end inside its own call, so all would be alone and be
    // copied. Not copying only moves work to the receiver, so a rank that receives too gains nothing.
    if (join_series() && !owner_.endpoint_.messenger.has_open_receive()) return;
    const Size prefix = std::min({rts.size, peer.link.limits.prefix, peer.credit / 2});
    const bool pays = peer.rendezvous_sends == 1 && (request->options.is_nonblocking || prefix == rts.size);
    if (!pays || prefix <= peer.link.limits.eager) return;
    rts.prefix = prefix;
    peer.credit -= FlowControl::cost_of(prefix);
    if (rts.needs_no_answer()) request->awaited = Need::Kind::service;
  }

  void expose() {
    if (rts.is_cancellable && (rts.cancel_count = owner_.expose_cancel_count(peer.transport)).address == 0)
      return;
    key_ = peer.transport.expose(*data_.host_bytes());
    if (key_) rts.memory = {data_.address(), *key_};
    if (key_ && request->options.is_nonblocking) rts.started_at = owner_.endpoint_.scheduler.now();
  }

  // For a buffer on a GPU.
  void offer() {
    Endpoint& endpoint = owner_.endpoint_;
    if (!data_.is_contiguous() || is_short()) return;
    gpu::Offer made;
    if (peer.id() == endpoint.identity.self)
      made = {.allocation = 1, .offset = static_cast<Size>(data_.address())};
    else if (endpoint.settings.gpu_ipc && endpoint.node_memory &&
             endpoint.node_memory->local_index_of(peer.id()))
      made = endpoint.gpus->exports.offer(data_);
    if (made.allocation != 0) offer_ = std::make_unique<gpu::Offer>(made);
  }

  // The send now has credit for its data.
  void undefer() {
    assert(!ahead_);
    is_undeferred_ = true;
    request->awaited = Need::Kind::service;
    peer.credit -= FlowControl::cost_of(rts.size);
    if (!is_queued()) peers().send(peer, *this);
  }

  void cancel() {
    if (std::exchange(is_cancelling_, true)) return;
    if (!is_announced_) {
      peers().unqueue(*this);
      if (const Size paid = is_undeferred_ ? rts.size : rts.prefix;
          (is_undeferred_ || paid > 0) && !peer.failure)
        peer.credit += FlowControl::cost_of(paid);
      return end_as_cancelled();
    }
    leave_lists();
    if ((is_matched_ || is_undeferred_) && !may_be_read()) return detach();
    if (peer.unanswered_cancels++ == 0) peer.silent_since = owner_.endpoint_.scheduler.now();
    owner_.count_cancels(1);
    peers().send(peer, control(MessageKind::cancel, rts.id, 0, may_detach_unmatched()));
    // Only the receiver of a cancellable send checks that what it has read is still valid.
    if ((key_ || offer_) && !rts.is_cancellable) return;
    owner_.cancelling_.push_back(*this);
    owner_.endpoint_.progress.schedule(owner_);
  }

  void on_cancel_timeout() {
    if (!is_matched_ && !may_detach_unmatched()) return revoke();
    on_reads_void();
    if (is_unmatched_detached()) peers().send(peer, control(MessageKind::keep, rts.id));
  }

  bool is_unmatched_detached() const { return !request && !is_matched_ && !is_undeferred_; }

  void revoke() {
    peers().send(peer, control(MessageKind::revoke, rts.id));
    request ? end_as_cancelled() : count_sent(unsent_);
  }

  void on_message(const ControlHeader& header, Bytes payload) {
    // The data is on its way, and answers whatever crossed it.
    if (is_undeferred_ || has_ended_in_backlog()) return;
    if (header.kind == MessageKind::cancelled) return end_as_cancelled();
    if (header.kind == MessageKind::unmatched) return request ? revoke() : void();
    is_matched_ = true;
    if (header.kind == MessageKind::matched) return header.flag ? on_reads_void() : detach();

    if (request) request->awaited = Need::Kind::service;
    if (peer.deferred_sends.holds(*this)) peer.deferred_sends.remove(*this);
    if (unclaimed_ == rts.size) {
      unclaimed_ -= rts.prefix;
      unsent_ -= rts.prefix;
    }
    check_range(unclaimed_, 0, header.amount);
    unclaimed_ -= header.amount;
    if (header.kind == MessageKind::fin) return count_sent(header.amount);
    const auto cts = read_payload<Cts>(payload);
    check_range(rts.size, cts.offset, header.amount);
    detach();
    answer(cts, header.amount);
  }

  void on_failure() {
    if (!owner_.endpoint_.failures.death_of(peer.id())) ahead_ = nullptr;  // the peer may still be reading it
    if (request) request->set_error(*peer.failure);
    leave_lists();
    count_sent(unsent_);
  }

  Peer& peer;
  SendRequest* request;  // null once detached
  Rts rts;

 private:
  // Sends the bytes that one CTS asks for: by a write if the CTS names memory and that succeeds, or else as
  // a stream.
  class Answer : public Stream, public Pooled, public Hook<> {
   public:
    Answer(RendezvousSend& send, const Buffer& source, Size offset, Size size)
        : Stream(source, offset, size, {send.fragment_size(), 0, send.peer.rendezvous_sends == 1}),
          send_(send),
          source_(source),
          offset_(offset),
          size_(size) {
      send.answers_.push_back(*this);
    }
    virtual ~Answer() = default;

    void start(const RemoteMemory& memory) {
      const auto bytes = memory.address != 0 ? source_.host_bytes(offset_, size_) : std::nullopt;
      Peer& to = send_.peer;
      if (bytes)
        send_.peers().try_or_lose(
            to, [&] { is_writing_ = to.link.write(*bytes, memory.address + offset_, memory.key, *this); });
      if (!is_writing_) send_.peers().send(to, *this);
    }

    virtual bool uses_buffer() const { return is_writing_ || has_zero_copy_fragments(); }

   protected:
    Header header_at(Size offset) const override {
      return control(MessageKind::fragment, send_.rts.id, offset);
    }

    void on_transferred(bool success) override {
      if (!std::exchange(is_writing_, false)) return Stream::on_transferred(success);
      if (!success) return send_.peers().send(send_.peer, *this);
      send_.peers().send(send_.peer, control(MessageKind::written, send_.rts.id, size_), bytes_of(offset_));
      on_end(nullptr, true);
    }

    // After a failure, RendezvousSender::on_failure ends the send.
    void on_end(const Error*, bool is_all_sent) override {
      RendezvousSend& send = send_;
      const Size sent = is_all_sent && !send.peer.failure ? size_ : 0;
      send.answers_.remove(*this);
      delete this;
      send.count_sent(sent);
    }

    RendezvousSend& send_;
    const Buffer& source_;
    const Size offset_, size_;
    bool is_writing_ = false;
  };

  // Sends one piece of a buffer on a GPU, once that has been copied to a pinned slot. As soon as the copy has
  // started, the answer for the next piece asks for its slot.
  class StagedAnswer final : public Answer, public gpu::Slots::Waiter {
   public:
    StagedAnswer(RendezvousSend& send, const Cts& cts, Size size)
        : Answer(send, staged_, cts.offset, std::min(size, gpu::piece_size(send.rts.size))),
          memory_(cts.memory),
          rest_(size - size_) {}

   private:
    bool uses_buffer() const override { return is_copying_; }

    void on_slot(gpu::Slots::Slot slot) override {
      slot_ = std::move(slot);
      staged_ = Buffer::of_bytes(Buffer::displace(slot_.get(), -offset_), send_.rts.size);
      const Buffer& data = send_.data_;
      is_copying_ = data.device != nullptr;  // unless the send has been detached meanwhile
      if (is_copying_)
        gpu::Context::of(data).start(gpu::Direction::out, data, offset_,
                                     reinterpret_cast<std::uintptr_t>(slot_.get()), size_, *this);
      else
        data.copy_out(offset_, slot_.get(), size_);
      if (rest_ > 0 && !send_.peer.failure)
        send_.peers().try_or_lose(send_.peer, [&] { send_.answer({offset_ + size_, 0, memory_}, rest_); });
      if (!is_copying_) start(memory_);
    }

    void on_transferred(bool success) override {
      if (!std::exchange(is_copying_, false)) return Answer::on_transferred(success);
      send_.detach();
      start(memory_);
    }

    const RemoteMemory memory_;
    const Size rest_;
    gpu::Slots::Slot slot_;
    Buffer staged_;  // the message, of which only this piece is there
    bool is_copying_ = false;
  };

  void answer(const Cts& cts, Size size) {
    Pool& pool = owner_.endpoint_.pool;
    if (data_.device && size > 0 && !is_short()) [[unlikely]]
      gpu::Context::of(data_).slots(gpu::Direction::out).request(*new (pool) StagedAnswer(*this, cts, size));
    else
      (new (pool) Answer(*this, data_, cts.offset, size))->start(cts.memory);
  }

  // Notes a long nonblocking send of the program's, and returns whether the previous call started one too.
  bool join_series() {
    if (!rts.is_cancellable || !rts.sender.is_contiguous || rts.size <= peer.link.limits.prefix_series_max)
      return false;
    const std::uint64_t call = owner_.endpoint_.progress.trail().count;
    return call - std::exchange(peer.long_send_call, call) <= 1;
  }

  Peers& peers() const { return owner_.endpoint_.peers; }
  // A short message leaves a GPU by one blocking copy, as an eager one does.
  bool is_short() const { return fits_eager(peer.link.limits, rts.size, /*is_contiguous=*/false); }
  bool is_queued() const { return peer.backlog.holds(*this); }
  // A FIN or a revoke has come while part of the prefix was still queued.
  bool has_ended_in_backlog() const { return rts.prefix > 0 && unsent_ == 0; }
  bool may_detach_unmatched() const { return rts.is_cancellable && !rts.is_synchronous; }
  bool may_be_read() const { return (key_ || offer_) && unclaimed_ > 0 && !are_reads_void_; }

  // The receiver can unpack a fragment only when it is whole, so small ones keep both cores busy. But each
  // costs several trips of a cache line, and eight give most of the overlap.
  Size fragment_size() const {
    const Limits& limits = peer.link.limits;
    const NodePolicy& policy = owner_.endpoint_.node_policy;
    if (data_.host_bytes() || data_.device) return limits.copied();
    if (!copies_in_parallel(limits, policy)) return limits.message;
    return std::min(std::max(policy.packed_fragment_size, round_up(rts.size / 8, 4 * KiB)), limits.message);
  }

  // If credit comes while the RTS is still in the backlog, an eager message takes the place of both.
  Sent push(Link& link) override {
    if (offer_) [[unlikely]]
      return link.try_send(request->destination.envelope(MessageKind::rts), bytes_of(GpuRts{rts, *offer_}));
    if (rts.prefix > 0) return push_with_prefix(link);
    if (!is_undeferred_)
      return link.try_send(request->destination.envelope(MessageKind::rts), payload_of(rts));
    const Header header = is_announced_ ? control(MessageKind::deferred_data, rts.id)
                                        : request->destination.envelope(MessageKind::eager);
    return send_packed(link, header, data_, 0, rts.size);
  }

  // The prefix is copied, so that the send can be cancelled or detached whatever the receiver does. It is
  // one fragment unless it must be packed, since each costs both ends a system call.
  Sent push_with_prefix(Link& link) {
    if (!is_announced_) {
      const Sent sent =
          link.try_send_with_next(request->destination.envelope(MessageKind::rts), payload_of(rts));
      if (sent != Sent::yes) return sent;
      is_announced_ = true;
      is_matched_ = rts.needs_no_answer();  // so that it can no longer be cancelled
    }
    for (Size size = 0; prefix_sent_ < rts.prefix; prefix_sent_ += size) {
      size = std::min(rts.prefix - prefix_sent_, data_.host_bytes() ? rts.prefix : link.limits.message);
      const Sent sent =
          send_packed(link, control(MessageKind::fragment, rts.id, prefix_sent_), data_, prefix_sent_, size);
      if (sent != Sent::yes) return sent;
    }
    return Sent::yes;
  }

  void on_dequeued(const Error* failure) override {
    is_announced_ = true;
    if (failure)
      on_failure();
    else if (is_undeferred_ || rts.needs_no_answer() || has_ended_in_backlog())
      count_sent(unsent_);
  }

  // The receiver will discard whatever it reads from now on, and send a CTS for it.
  void on_reads_void() {
    are_reads_void_ = true;
    leave_lists();
    detach();
  }

  // Does nothing unless the send is being cancelled and nothing else refers to the user's buffer.
  void detach() {
    if (!is_cancelling_ || !request || may_be_read()) return;
    for (const Answer& answer : answers_)
      if (answer.uses_buffer()) return;
    copy_.reset(new (std::nothrow) std::byte[rts.size]);
    if (!copy_) return;
    data_.copy_out(0, copy_.get(), rts.size);
    data_ = Buffer::of_bytes(copy_.get(), rts.size);
    leave_lists();
    complete_request();
  }

  // Deletes this object after the last byte.
  void count_sent(Size bytes) {
    unsent_ -= bytes;
    assert(unsent_ >= 0);
    if (unsent_ > 0 || !answers_.empty() || is_queued()) return detach();
    leave_lists();
    const auto self = owner_.sends_.extract(rts.id);
    complete_request();
  }

  void end_as_cancelled() {
    if (!request || !answers_.empty()) reject_message("a cancel of a send that it had matched");
    request->status.cancelled = true;
    count_sent(unsent_);
  }

  void leave_lists() {
    if (peer.deferred_sends.holds(*this)) peer.deferred_sends.remove(*this);
    if (owner_.cancelling_.holds(*this)) owner_.cancelling_.remove(*this);
  }

  void complete_request() {
    if (key_) peer.transport.withdraw(*std::exchange(key_, std::nullopt));
    if (!request) return;
    request->rendezvous = nullptr;
    std::exchange(request, nullptr)->complete();
  }

  RendezvousSender& owner_;
  Buffer data_;                        // the user's buffer, or `copy_`
  std::unique_ptr<std::byte[]> copy_;  // once detached
  std::optional<RemoteKey> key_;       // while the user's buffer is exposed
  std::unique_ptr<gpu::Offer> offer_;  // if the receiver may map it
  CopyAheadBuffer* ahead_ = nullptr;   // kept until the end, also if detached
  Size unclaimed_;                     // bytes that no CTS or FIN has named yet
  Size unsent_;
  Size prefix_sent_ = 0;
  List<Answer> answers_;
  bool is_announced_ = false;  // the RTS has left the backlog
  bool is_undeferred_ = false;
  bool is_matched_ = false;
  bool is_cancelling_ = false;
  bool are_reads_void_ = false;
};

RendezvousSender::RendezvousSender(Endpoint& endpoint) : endpoint_(endpoint) {}
RendezvousSender::~RendezvousSender() = default;

void RendezvousSender::start(SendRequest& request, Protocol protocol, const SendSide& side) {
  assert(protocol != Protocol::eager);
  Peer& peer = *request.peer;
  // A process answers its own cancel in the next poll, so that cancel needs no timeout.
  const bool is_cancellable = request.options.is_cancellable && peer.id() != endpoint_.identity.self;
  const bool is_synchronous = request.mode == SendMode::synchronous;
  const Rts rts{TransferId{++last_id_}, request.buffer.size(), side, is_cancellable, is_synchronous};
  std::unique_ptr<RendezvousSend> made(new (endpoint_.pool) RendezvousSend(*this, request, rts));
  RendezvousSend& send = *(sends_[rts.id] = std::move(made));
  try {
    // A revocable send is never read, so that no byte of it can arrive without this process.
    const bool may_go_ahead = !rts.is_revocable() && protocol != Protocol::deferred_eager;
    if (may_go_ahead && side.is_on_gpu)
      send.offer();
    else if (may_go_ahead && protocol != Protocol::stream)
      send.expose();
    else if (may_go_ahead)
      send.choose_prefix();
  } catch (const std::exception&) {
    // The receiver then asks for a stream.
  }
  request.rendezvous = &send;
  if (!next_ahead_ && send.may_copy_ahead(endpoint_.node_policy)) next_ahead_ = &send;
  if (protocol == Protocol::deferred_eager) peer.deferred_sends.push_back(send);
  const bool expects_cts = is_cancellable && send.rts.prefix > 0 && !send.rts.needs_no_answer();
  endpoint_.peers.send(peer, send);
  // The CTS may have come while the prefix was written, and the link would be idle until the next poll.
  if (expects_cts) endpoint_.progress.poll_transports();
}

bool RendezvousSender::copy_ahead() { return next_ahead_ && next_ahead_->copy_ahead(*endpoint_.node_memory); }

RemoteMemory RendezvousSender::expose_cancel_count(Transport& transport) {
  const auto address = reinterpret_cast<std::uintptr_t>(&unanswered_cancels_);
  for (const auto& [exposed_on, key] : cancel_count_keys_)
    if (exposed_on == &transport) return {address, key};
  const auto key = transport.expose(mutable_bytes_at(&unanswered_cancels_, sizeof unanswered_cancels_));
  if (!key) return {};
  cancel_count_keys_.emplace_back(&transport, *key);
  return {address, *key};
}

void RendezvousSender::close() {
  for (const auto& [transport, key] : std::exchange(cancel_count_keys_, {})) transport->withdraw(key);
}

void RendezvousSender::cancel(RendezvousSend& send) noexcept {
  Peer& peer = send.peer;
  idle_runs_ = 0;
  send.cancel();
  on_credit(peer);
}

void RendezvousSender::expire_cancels() {
  if (cancelling_.empty()) return;
  const os::Nanoseconds overdue = endpoint_.scheduler.now() - cancel_timeout;
  const auto is_front_overdue = [&] {
    return !cancelling_.empty() && cancelling_.front().peer.silent_since <= overdue;
  };
  if (!is_front_overdue()) return cancelling_.push_back(cancelling_.pop_front());
  // An answer may lie behind other messages. The bound is above what a link holds, and ends a flood.
  for (int polls = 0; polls < 1024 && endpoint_.progress.poll_transports(); ++polls) continue;
  while (is_front_overdue()) cancelling_.pop_front().on_cancel_timeout();
}

// Scheduled again for as long as a cancel can time out, which keeps a wait from sleeping through that.
void RendezvousSender::run() {
  if (cancelling_.empty()) return;
  endpoint_.progress.schedule(*this);
  expire_cancels();
  if (++idle_runs_ % 64 != 0) return;
  const Progress::Unlocked unlocked(endpoint_.progress);
  endpoint_.scheduler.yield();
}

void RendezvousSender::count_cancels(int change) {
  unanswered_cancels_ += change;
  if (NodeMemory* node = endpoint_.node_memory)
    node->cancelling_flag(node->local_index()) = unanswered_cancels_ > 0;
}

void RendezvousSender::count_answers(Peer& from, int answers) {
  if (answers > from.unanswered_cancels) reject_message("an answer to no cancel");
  from.unanswered_cancels -= answers;
  count_cancels(-answers);
  from.silent_since = endpoint_.scheduler.now();
}

// A message about a send that has ended is normal: it has crossed a revoke, or deferred data.
void RendezvousSender::on_message(Peer& from, const ControlHeader& header, Bytes payload) {
  if (header.kind == MessageKind::cancelled || header.kind == MessageKind::unmatched ||
      (header.kind == MessageKind::matched && header.flag))
    count_answers(from, 1);
  if (header.kind == MessageKind::fin && header.flag)
    endpoint_.peers.send(from, control(MessageKind::fin_ack, header.id));
  const auto found = sends_.find(header.id);
  if (found != sends_.end() && &found->second->peer == &from) found->second->on_message(header, payload);
  if (header.kind == MessageKind::cts) on_credit(from, read_payload<Cts>(payload).credit);
}

void RendezvousSender::on_credit(Peer& from, Size amount) noexcept {
  if (!from.failure) from.credit += amount;
  while (FlowControl::has_credit(from) && !from.deferred_sends.empty())
    from.deferred_sends.pop_front().undefer();
}

void RendezvousSender::on_failure(Peer& lost) noexcept {
  count_answers(lost, lost.unanswered_cancels);
  for (auto next = sends_.begin(); next != sends_.end();)
    if (RendezvousSend& send = *(next++)->second; &send.peer == &lost) send.on_failure();
}

// A cancel may end any other send, so the search starts over after each.
void RendezvousSender::cancel_failed(const Failures& failures) noexcept {
  for (auto next = sends_.begin(); next != sends_.end();) {
    SendRequest* request = (next++)->second->request;
    const bool is_open = request && !request->error();
    const Error* failure =
        is_open ? failures.of(*request->team, no_process, request->destination.tag) : nullptr;
    if (!failure) continue;
    request->set_error(*failure);
    request->cancel();
    next = sends_.begin();
  }
}

bool RendezvousSender::has_only_unmatched_detached() const {
  return std::ranges::all_of(sends_, [](const auto& entry) { return entry.second->is_unmatched_detached(); });
}

// A process of another job is not in the final barrier, and may still post its receive.
void RendezvousSender::revoke_unmatched_detached() {
  for (auto next = sends_.begin(); next != sends_.end();)
    if (RendezvousSend& send = *(next++)->second;
        send.is_unmatched_detached() && send.peer.id().job == endpoint_.identity.self.job)
      send.revoke();
}

void RendezvousSender::describe(WaitRecord& record) const {
  for (const auto& [id, send] : sends_)
    send->request ? send->request->describe(record) : record.needs.push_back({Need::Kind::service});
}

void RendezvousSender::list_transfers(std::vector<const Transfer*>& all) const {
  for (const auto& [id, send] : sends_)
    if (send->request) all.push_back(send->request);
}

}  // namespace weft
