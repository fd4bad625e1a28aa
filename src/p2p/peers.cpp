#include "p2p/peers.hpp"

namespace weft {
namespace {

// A copy of a message that the link had no space for. The payload follows this object in memory.
class QueuedCopy final : public Outgoing {
 public:
  static QueuedCopy& make(Pool& pool, const Header& header, Bytes payload) {
    auto* copy = new (pool.allocate(sizeof(QueuedCopy) + payload.size())) QueuedCopy(header, payload.size());
    if (!payload.empty()) std::memcpy(static_cast<void*>(copy + 1), payload.data(), payload.size());
    return *copy;
  }

  Sent push(Link& link) override { return link.try_send(header_, bytes_at(this + 1, size_)); }
  void on_dequeued(const Error*) override { Pool::release(this); }

 private:
  QueuedCopy(const Header& header, Size size) : header_(header), size_(size) {}

  Header header_;
  Size size_;
};

ErrorPtr dropped_message_error(ProcessId peer, const Error& cause) noexcept {
  try {
    return copy_of(
        {cause.error_class(), fmt::format("a message to or from rank {} had to be dropped, so no more "
                                          "can be exchanged with that rank: {}",
                                          peer.rank, cause.message())});
  } catch (const std::exception&) {
    return copy_of(cause);
  }
}

}  // namespace

Sent send_packed(Link& link, const Header& header, const Buffer& buffer, Size offset, Size size) {
  if (const auto bytes = buffer.host_bytes(offset, size)) return link.try_send(header, *bytes);
  if (size == 0) return link.try_send(header, {});
  std::byte* space = link.reserve(size);
  if (!space) return Sent::full;
  buffer.copy_out(offset, space, size);
  link.commit(header, size);
  return Sent::yes;
}

// The allowances add up to a quarter of the limit, unless that would leave a peer less than 8 KiB. Another
// job's size is unknown, so its processes get that least amount, on which both ends agree.
Peers::Peers(Router& router, Pool& pool, JobId own_job, int job_size, Size unexpected_limit)
    : router_(router),
      pool_(pool),
      own_job_(own_job),
      least_allowance_(std::min(8 * KiB, unexpected_limit)),
      allowance_(std::max(least_allowance_, unexpected_limit / 4 / job_size)) {}

[[gnu::noinline]] Peer& Peers::at(ProcessId process) {
  if (const auto known = peers_.find(process.key()); known != peers_.end()) return *known->second;
  auto made = std::make_unique<Peer>(router_.route_to(process),
                                     process.job == own_job_ ? allowance_ : least_allowance_);
  Peer& peer = *(peers_[process.key()] = std::move(made));
  peer.link.user = &peer;
  if (!has_fast_path_) peer.fast_limit = -1;
  if (unrecorded_ == &peer.link) unrecorded_ = nullptr;
  if (has_dropped_message_) lose(peer, dropped_message_error(process, out_of_memory()));
  on_new(peer);
  return peer;
}

[[gnu::noinline]] Peer* Peers::add_in_poll(Link& link) noexcept {
  try {
    return &at(link.peer);
  } catch (const std::exception&) {
    has_dropped_message_ = true;
    unrecorded_ = &link;
    on_loss();
    return nullptr;
  }
}

void Peers::close_fast_path() {
  has_fast_path_ = false;
  for (const auto& known : peers_) known.second->fast_limit = -1;
}

void Peers::add_unrecorded() {
  if (unrecorded_) at(unrecorded_->peer);
}

void Peers::send(Peer& peer, const Header& header, Bytes payload) noexcept {
  try_or_lose(peer, [&] {
    if (peer.failure || (peer.is_clear() && peer.link.try_send(header, payload) == Sent::yes)) return;
    peer.backlog.push_back(QueuedCopy::make(pool_, header, payload));
    ++queued_;
  });
}

void Peers::send(Peer& peer, Outgoing& outgoing) noexcept {
  bool is_sent = false;
  if (!peer.failure && peer.is_clear())
    try_or_lose(peer, [&] { is_sent = outgoing.push(peer.link) == Sent::yes; });
  if (is_sent || peer.failure) return outgoing.on_dequeued(peer.failure.get());
  peer.backlog.push_back(outgoing);
  ++queued_;
}

void Peers::send_quietly(Peer& peer, const Header& header) noexcept {
  bool is_sent = false;
  if (!peer.failure && peer.is_clear())
    try_or_lose(peer, [&] { is_sent = peer.link.try_send_quietly(header) == Sent::yes; });
  if (!is_sent) send(peer, header);
}

void Peers::unqueue(Outgoing& outgoing) {
  outgoing.unlink();
  --queued_;
}

void Peers::on_space(Peer& peer) noexcept {
  try_or_lose(peer, [&] {
    while (!peer.failure && !peer.is_clear() && peer.backlog.front().push(peer.link) == Sent::yes) {
      --queued_;
      peer.backlog.pop_front().on_dequeued(nullptr);
    }
  });
}

void Peers::lose(Peer& peer, ErrorPtr why) noexcept {
  peer.has_unhandled_loss = true;
  on_loss();
  if (peer.failure) return;
  peer.failure = std::move(why);
  peer.credit = -1;  // keeps sends off the fast path, which does not look at `failure`
  lost_.push_back(peer.loss_entry);
}

void Peers::lose_to_exception(Peer& peer) noexcept {
  lose(peer, dropped_message_error(peer.id(), current_error()));
}

void Peers::drop_backlog(Peer& lost) noexcept {
  while (!lost.is_clear()) {
    --queued_;
    lost.backlog.pop_front().on_dequeued(lost.failure.get());
  }
}

}  // namespace weft
