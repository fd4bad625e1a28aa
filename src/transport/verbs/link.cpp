#include "transport/verbs/link.hpp"

#include <algorithm>
#include <cstring>

namespace weft::verbs {
namespace {

constexpr Size least_direct = 32 * KiB;

Limits limits_between(const Address& a, const Address& b) {
  const Size payload = std::min<Size>(std::min(a.frame_size, b.frame_size) - head_size, 8 * KiB);
  return {.eager = payload, .message = payload, .direct = least_direct};
}

}  // namespace

VerbsLink::VerbsLink(Fabric& fabric, ProcessId process, Address published, const std::vector<Path>& paths)
    : Link(process, limits_between(fabric.address, published)),
      Partner(process, std::move(published), fabric.context.identity().self < process),
      fabric_(fabric) {
  Partner& partner = *this;
  for (const Path& path : paths) lanes_.emplace_back(fabric, partner, lanes_.size(), path);
}

void VerbsLink::stir() {
  fabric_.is_stirred = true;
  if (!is_linked()) fabric_.busy.push_back(*this);
}

void VerbsLink::start() {
  if (way_ != Way::unused) return;
  way_ = Way::rails;
  stir();
  if (!leads) return fabric_.control.send(peer, {Signal::Kind::hello});
  // The first lane to open carries the messages, so pairs of ranks start on different ones.
  const std::size_t first = peer.rank + fabric_.context.identity().self.rank - 1;
  for (std::size_t i = 0; i < lanes_.size(); ++i) lanes_[(first + i) % lanes_.size()].offer();
}

// Sending

Sent VerbsLink::try_send(const Header& header, Bytes payload) {
  if (!quick_pair_ || !quick_pair_->send_quickly(next_sent_, header, payload)) [[unlikely]]
    return send_slowly(header, payload);
  ++next_sent_;
  return Sent::yes;
}

Sent VerbsLink::send_slowly(const Header& header, Bytes payload) {
  std::byte* place = reserve(std::ssize(payload));
  if (!place) return way_ == Way::none ? Sent::failed : Sent::full;
  std::copy(payload.begin(), payload.end(), place);
  commit(header, std::ssize(payload));
  return Sent::yes;
}

std::byte* VerbsLink::reserve(Size size) try {
  if (in_doubt_.empty())
    if (std::byte* frame = place_frame(head_size + size)) return frame + head_size;
  start();
  if (!std::exchange(owes_room_, true)) stir();
  wanted_size_ = head_size + size;
  return nullptr;
} catch (const std::exception&) {
  fabric_.context.end_job_for_exception("RDMA");
}

void VerbsLink::commit(const Header& header, Size size) try {
  const FrameHead head{next_sent_++, 0, header};
  std::memcpy(reserved_ ? reserved_->data : staged_.data(), &head, sizeof head);
  quick_pair_ = reserved_ ? carrier_->open_pair() : nullptr;
  send_frame(head_size + size);
} catch (const std::exception&) {
  fabric_.context.end_job_for_exception("RDMA");
}

std::byte* VerbsLink::place_frame(Size frame_size) {
  if (!carrier_ || !carrier_->open_pair()) [[unlikely]] {
    const auto open = std::find_if(lanes_.begin(), lanes_.end(), [](Lane& lane) { return lane.open_pair(); });
    carrier_ = open == lanes_.end() ? nullptr : &*open;
  }
  reserved_ = carrier_ ? carrier_->open_pair()->reserve_message(frame_size) : nullptr;
  if (reserved_) return reserved_->data;
  // A peer that has closed may never return credit, so TCP holds its frames in case it starts a session.
  if (!has_closed && (way_ != Way::tcp || fabric_.control.has_backlog(peer))) return nullptr;
  staged_.resize(frame_size);
  return staged_.data();
}

void VerbsLink::send_frame(Size frame_size) {
  if (reserved_) return carrier_->open_pair()->send_message(*reserved_, frame_size);
  if (way_ == Way::tcp) {
    ++fabric_.tcp_traffic.messages;
    fabric_.tcp_traffic.bytes += frame_size - head_size;
  }
  fabric_.control.send(peer, {Signal::Kind::frame}, bytes_at(staged_.data(), frame_size));
}

bool VerbsLink::has_room_for(Size frame_size) {
  if (!place_frame(frame_size)) return false;
  if (reserved_) reserved_->release();
  return true;
}

void VerbsLink::resend(std::vector<FrameCopy> frames) {
  quick_pair_ = nullptr;
  in_doubt_.insert(in_doubt_.begin(), std::move_iterator(frames.begin()), std::move_iterator(frames.end()));
  stir();
}

bool VerbsLink::send_again() {
  for (; !in_doubt_.empty(); in_doubt_.pop_front()) {
    const FrameCopy& frame = in_doubt_.front();
    std::byte* place = place_frame(std::ssize(frame));
    if (!place) return false;
    std::copy(frame.begin(), frame.end(), place);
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
  if (way_ != Way::rails) return false;
  transfers_.add(is_write, local, remote, key, done);
  transfers_.start_pieces();
  stir();
  return true;
} catch (const std::exception&) {
  fabric_.context.end_job_for_exception("RDMA");
}

// Receiving

void VerbsLink::on_frame(Bytes frame) {
  std::uint32_t sequence = 0;
  std::memcpy(&sequence, frame.data(), sizeof sequence);
  if (sequence != next_expected_) [[unlikely]] {
    if (static_cast<std::int32_t>(sequence - next_expected_) > 0)
      early_.try_emplace(sequence, frame.begin(), frame.end());
    return;
  }
  deliver(frame);
  while (!early_.empty()) {
    const auto next = early_.extract(next_expected_);
    if (!next) break;
    deliver(next.mapped());
  }
}

void VerbsLink::deliver(Bytes frame) {
  Header header;
  std::memcpy(&header, frame.data() + offsetof(FrameHead, header), sizeof header);
  ++next_expected_;
  if (way_ != Way::none) fabric_.sink->on_message(*this, header, frame.subspan(head_size));
}

void VerbsLink::on_signal(const Signal& signal, Bytes payload) {
  stir();
  switch (signal.kind) {
    case Signal::Kind::ping: return fabric_.control.send(peer, {Signal::Kind::pong});
    case Signal::Kind::pong:
      peer_has_answered_ = true;
      for (Lane& lane : lanes_) lane.on_peer_alive();
      return;
    case Signal::Kind::goodbye: has_closed = true; return;
    case Signal::Kind::frame:
      if (std::ssize(payload) >= head_size) on_frame(payload);
      return;
    case Signal::Kind::hello: has_closed = false; return start();
    default:
      if (way_ == Way::unused) way_ = Way::rails;
      if (signal.lane < lanes_.size()) lanes_[signal.lane].on_signal(signal, payload);
  }
}

// Progress

bool VerbsLink::advance() {
  if (way_ == Way::unused) return true;
  bool is_done = true;
  for (Lane& lane : lanes_) is_done &= lane.advance();
  for (Lane& lane : lanes_)
    if (lane.take_proof()) announce_healing(lane);
  if (std::all_of(lanes_.begin(), lanes_.end(), [](const Lane& lane) { return lane.is_dead(); }))
    on_all_lanes_dead();

  is_done &= send_again();
  if (owes_room_ && in_doubt_.empty() && has_room_for(wanted_size_)) {
    owes_room_ = false;
    fabric_.sink->on_room(*this);
  }
  if (!transfers_.is_idle()) {
    is_done &= transfers_.start_pieces();
    transfers_.report();
  }
  return is_done && !owes_room_;
}

bool VerbsLink::settle() {
  check_for_exit();
  if (way_ == Way::none || has_exited || (has_closed && tcp_failure)) return true;
  bool is_settled = in_doubt_.empty() && (has_closed || transfers_.is_idle());
  for (Lane& lane : lanes_) {
    if (!lane.has_unconfirmed_messages()) continue;
    is_settled = false;
    if (!lane.open_pair() || lane.open_pair()->expects_completion()) continue;
    lane.verify();
    stir();
  }
  return is_settled;
}

void VerbsLink::set_closed(bool is_closed) {
  if (way_ != Way::unused && takes_signals() && std::exchange(said_goodbye_, is_closed) != is_closed)
    fabric_.control.send(peer, {is_closed ? Signal::Kind::goodbye : Signal::Kind::hello});
}

}  // namespace weft::verbs
