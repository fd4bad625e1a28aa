#include "transport/verbs/link.hpp"

namespace weft::verbs {
namespace {

constexpr Size least_direct = 32 * KiB;

Limits limits_between(const VerbsAddress& a, const VerbsAddress& b) {
  const Size payload = std::min<Size>(std::min(a.frame_size, b.frame_size) - head_size, 8 * KiB);
  return {.eager = payload, .message = payload, .direct = least_direct};
}

}  // namespace

VerbsLink::VerbsLink(SharedState& shared, ProcessId process, VerbsAddress published, std::vector<Path> paths)
    : Link(process, limits_between(shared.address, published)),
      LaneOwner(process, std::move(published), shared.context.identity().self < process),
      shared_(shared),
      paths_(std::move(paths)) {
  while (lanes_.size() < paths_.size() && !paths_[lanes_.size()].is_spare) add_lane();
  // Different pairs of ranks send their messages on different lanes.
  first_lane_ = (peer.rank + shared.context.identity().self.rank - 1) % lanes_.size();
  ++shared.slots.count(phase_);
  limits.direct = shared.registrations.least_direct(limits.direct);
}

void VerbsLink::add_lane() {
  LaneOwner& owner = *this;
  const Lane& lane = lanes_.emplace_back(shared_, owner, lanes_.size(), paths_[lanes_.size()]);
  shared_.registrations.use_rail(lane.path.local_port);
}

void VerbsLink::request_advance() {
  shared_.needs_advance = true;
  if (!shared_.busy.holds(*this)) shared_.busy.push_back(*this);
}

void VerbsLink::send_control(ControlMessage message, Bytes payload) {
  message.epoch = epoch_;
  if (is_reachable()) shared_.control.send(peer, message, payload);
}

Sent VerbsLink::try_send(const Header& header, Bytes payload) {
  if (!fast_pair_ || !fast_pair_->try_send_fast(sequencer_.next_to_send, header, payload)) [[unlikely]]
    return send_slow(header, payload);
  ++sequencer_.next_to_send;
  return Sent::yes;
}

Sent VerbsLink::send_slow(const Header& header, Bytes payload) {
  if (reserve_and_commit(*this, header, payload)) return Sent::yes;
  return mode_ == Mode::none ? Sent::failed : Sent::full;
}

std::byte* VerbsLink::reserve(Size size) try {
  if (to_resend_.empty())
    if (std::byte* frame = reserve_frame(head_size + size)) return frame + head_size;
  start();
  if (!std::exchange(wants_space_, true)) request_advance();
  wanted_size_ = head_size + size;
  return nullptr;
} catch (const std::exception&) {
  shared_.context.end_job_for_exception("RDMA");
}

void VerbsLink::commit(const Header& header, Size size) try {
  const FrameHead head{sequencer_.next_to_send++, 0, header};
  std::memcpy(reserved_ ? reserved_->data : staged_.data(), &head, sizeof head);
  fast_pair_ = reserved_ ? message_lane_->open_pair() : nullptr;
  send_frame(head_size + size);
  if (std::exchange(expects_send_, false)) request_advance();
} catch (const std::exception&) {
  shared_.context.end_job_for_exception("RDMA");
}

std::byte* VerbsLink::reserve_frame(Size frame_size) {
  QueuePair* const pair = message_lane_ ? message_lane_->open_pair() : nullptr;
  reserved_ = pair ? pair->reserve_message(frame_size) : nullptr;
  if (reserved_) return reserved_->data;
  // A peer that has closed may never return credit, so TCP holds its frames in case it starts a session.
  if (!has_closed && (mode_ != Mode::tcp || shared_.control.has_backlog(peer))) return nullptr;
  staged_.resize(frame_size);
  return staged_.data();
}

void VerbsLink::send_frame(Size frame_size) {
  if (reserved_) return message_lane_->open_pair()->send_message(*reserved_, frame_size);
  if (mode_ == Mode::tcp) {
    ++shared_.tcp_traffic.messages;
    shared_.tcp_traffic.bytes += frame_size - head_size;
  }
  shared_.control.send(peer, {ControlMessage::Kind::frame}, bytes_at(staged_.data(), frame_size));
}

void VerbsLink::resend(std::vector<FrameCopy> frames) {
  fast_pair_ = nullptr;
  to_resend_.insert(to_resend_.begin(), std::move_iterator(frames.begin()), std::move_iterator(frames.end()));
  request_advance();
}

bool VerbsLink::send_again() {
  for (; !to_resend_.empty(); to_resend_.pop_front()) {
    const FrameCopy& frame = to_resend_.front();
    std::byte* destination = reserve_frame(std::ssize(frame));
    if (!destination) return false;
    std::copy(frame.begin(), frame.end(), destination);
    send_frame(std::ssize(frame));
  }
  return true;
}

bool VerbsLink::read(MutableBytes into, std::uint64_t remote, const RemoteKey& key, Completion& done) {
  return transfer(false, into, remote, key, done);
}

bool VerbsLink::write(Bytes from, std::uint64_t remote, const RemoteKey& key, Completion& done) {
  return transfer(true, {const_cast<std::byte*>(from.data()), from.size()}, remote, key, done);
}

bool VerbsLink::transfer(bool is_write, MutableBytes local, std::uint64_t remote, const RemoteKey& key,
                         Completion& done) try {
  start();
  if (mode_ != Mode::rails) return false;
  transfers_.add(is_write, local, remote, key, done);
  transfers_.start_pieces();
  request_advance();
  return true;
} catch (const std::exception&) {
  shared_.context.end_job_for_exception("RDMA");
}

void VerbsLink::on_frame(Bytes frame) {
  const auto sequence = load_unaligned<std::uint32_t>(frame.data());
  sequencer_.receive(sequence, frame, [this](Bytes due) {
    const auto header = load_unaligned<Header>(due.data() + offsetof(FrameHead, header));
    if (mode_ != Mode::none) shared_.sink->on_message(*this, header, due.subspan(head_size));
  });
}

void VerbsLink::on_control_message(const ControlMessage& message, Bytes payload) {
  request_advance();
  silent_ticks_ = 0;
  switch (message.kind) {
    case ControlMessage::Kind::ping: return shared_.control.send(peer, {ControlMessage::Kind::pong});
    case ControlMessage::Kind::pong:
      peer_has_answered_ = true;
      for (Lane& lane : lanes_) lane.on_pong();
      return;
    case ControlMessage::Kind::closing: has_closed = true; return;
    case ControlMessage::Kind::frame:
      if (std::ssize(payload) >= head_size) on_frame(payload);
      return;
    case ControlMessage::Kind::reopened: has_closed = false; return;
    default: return on_connection_message(message, payload);
  }
}

bool VerbsLink::advance() {
  if (mode_ == Mode::unused) return true;
  bool is_done = true;
  for (Lane& lane : lanes_) is_done &= lane.advance();
  if (std::exchange(was_pair_refused, false) && !is_disconnecting) request_close();
  choose_lanes();

  is_done &= send_again();
  if (wants_space_ && to_resend_.empty() && reserve_frame(wanted_size_)) {
    if (reserved_) reserved_->release();  // the reservation only tested for space
    wants_space_ = false;
    expects_send_ = true;
    fast_pair_ = nullptr;
    shared_.sink->on_space(*this);
  }
  if (!transfers_.is_idle()) {
    is_done &= transfers_.start_pieces();
    for (const Lane& lane : lanes_)
      if (QueuePair* pair = lane.open_pair()) is_done &= pair->confirm_writes();
    transfers_.report();
  }
  if (is_disconnecting) advance_closing();
  if (phase_ == Phase::closed && is_busy() && !has_closed) start();
  // A link that waits for a slot, or for the answer to `hello`, leaves the busy list. enter() puts it back.
  return (is_done && !wants_space_) || (mode_ == Mode::rails && phase_ < Phase::open && !has_closed);
}

bool VerbsLink::is_flushed() {
  check_for_exit();
  if (mode_ == Mode::none || has_exited || (has_closed && tcp_failure)) return true;
  return flush_lanes() && to_resend_.empty() && (has_closed || transfers_.is_idle());
}

// True once every message that was posted is confirmed.
bool VerbsLink::flush_lanes() {
  bool are_flushed = true;
  for (Lane& lane : lanes_) {
    if (!lane.has_unconfirmed_messages()) continue;
    are_flushed = false;
    if (!lane.open_pair() || lane.open_pair()->expects_completion()) continue;
    lane.verify();
    request_advance();
  }
  return are_flushed;
}

void VerbsLink::set_closed(bool is_closed) {
  if (mode_ != Mode::unused && is_reachable() && std::exchange(sent_closing_, is_closed) != is_closed)
    shared_.control.send(peer, {is_closed ? ControlMessage::Kind::closing : ControlMessage::Kind::reopened});
}

}  // namespace weft::verbs
