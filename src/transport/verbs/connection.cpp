// The part of VerbsLink that connects and disconnects it, so that a rank keeps a bounded number of queue
// pairs.
//
// A link needs one of the rank's slots for its queue pairs. The initiator holds its slot while the responder
// waits for one. The initiator has the lower id, so these waits form no cycle. While links wait, the least
// recently used ones are closed: one end sends `close_request`, each end stops sending and says `close_ready`
// once all that it sent is confirmed, and then both drop their queue pairs. Each closing starts a new epoch,
// and control messages of earlier epochs are dropped.

#include "transport/verbs/link.hpp"

namespace weft::verbs {

// How long a link with work to do keeps its slot while others wait.
constexpr int turn_ticks = 2;
// A peer that computes does not answer `close_request`. After this long the link gives up its slot. Its queue
// pairs stay unless the adapter refuses another, because the peer may send on them and not call MPI again.
constexpr int close_ticks = ticks_a_second;
constexpr Size most_looks = 64;  // at open links, in one poll

void VerbsLink::share_slots(SharedState& shared) {
  ConnectionSlots& slots = shared.slots;
  if (slots.queued.empty()) return;
  Size draining = 0;
  for (const auto& rail : shared.rails) draining = std::max(draining, rail->draining_pairs());
  while (!slots.queued.empty() && slots.held() + draining < slots.limit) slots.queued.front().connect();

  // A link that has been used since the last look is spared.
  const auto is_short = [&] {
    return !slots.queued.empty() && slots.count(Phase::open) + slots.count(Phase::queued) > slots.limit;
  };
  for (Size looks = std::min(2 * slots.count(Phase::open), most_looks);
       looks > 0 && !slots.open.empty() && is_short(); --looks) {
    VerbsLink& link = slots.open.pop_front();
    slots.open.push_back(link);
    if (link.take_use())
      shared.needs_advance = true;  // for the next look
    else if (link.may_close())
      link.request_close();
  }
}

bool VerbsLink::let_go() {
  check_for_exit();
  if (!has_exited || !transfers_.is_idle()) return false;
  if (phase_ != Phase::closed) finish_closing();
  if (shared_.busy.holds(*this)) shared_.busy.remove(*this);
  return std::ranges::none_of(shared_.rails, [](const auto& rail) { return rail->draining_pairs() > 0; });
}

void VerbsLink::enter(Phase phase) {
  ConnectionSlots& slots = shared_.slots;
  if (slots.open.holds(*this)) slots.open.remove(*this);
  --slots.count(phase_);
  ++slots.count(phase_ = phase);
  if (phase == Phase::queued) slots.queued.push_back(*this);
  if (phase == Phase::open) slots.open.push_back(*this);
  has_slot = phase == Phase::open;
  phase_ticks_ = 0;
  for (Lane& lane : lanes_) lane.is_in_use = false;
  message_lane_ = nullptr;
  fast_pair_ = nullptr;
  request_advance();
}

void VerbsLink::start() {
  if (mode_ == Mode::unused) mode_ = Mode::rails;
  if (mode_ != Mode::rails || phase_ != Phase::closed) return;
  enter(is_initiator ? Phase::queued : Phase::asked);
  if (!is_initiator) send_control({ControlMessage::Kind::hello});
}

void VerbsLink::connect() {
  enter(Phase::open);
  if (!is_initiator) return;
  for (std::size_t i = 0; i < lanes_.size(); ++i)
    if (Lane& lane = lanes_[(first_lane_ + i) % lanes_.size()]; !lane.path.is_spare) lane.start();
}

void VerbsLink::on_connection_message(const ControlMessage& message, Bytes payload) {
  if (mode_ == Mode::unused) mode_ = Mode::rails;
  if (mode_ == Mode::none || distance_ahead(message.epoch, epoch_) < 0) return;
  if (message.epoch != epoch_) finish_closing();
  assert(message.epoch == epoch_);
  switch (message.kind) {
    case ControlMessage::Kind::hello: return start();
    case ControlMessage::Kind::close_request:
      if (!std::exchange(is_disconnecting, true)) phase_ticks_ = 0;
      return;
    case ControlMessage::Kind::close_ready: peer_is_ready_ = true; return;
    default: break;
  }
  if (is_disconnecting || message.lane >= paths_.size()) return;
  while (lanes_.size() <= message.lane) add_lane();
  lanes_[message.lane].on_control_message(message, payload);
  if (message.kind == ControlMessage::Kind::connect_request && phase_ < Phase::queued) enter(Phase::queued);
}

bool VerbsLink::is_busy() const {
  return wants_space_ || expects_send_ || !to_resend_.empty() || !transfers_.is_idle();
}

bool VerbsLink::take_use() {
  const std::uint32_t uses = sequencer_.next_to_send + sequencer_.next_expected + transfers_.count();
  return std::exchange(uses_seen_, uses) != uses;
}

bool VerbsLink::may_close() const {
  if (has_closed) return true;
  if (tcp_failure || is_disconnecting) return false;
  if (message_lane_ || mode_ == Mode::tcp) return !is_busy() || phase_ticks_ >= turn_ticks;
  // Still connecting. The slot is given up once the peer has been silent for longer than a probe can take.
  return std::min(phase_ticks_, silent_ticks_) > stall_timeout_ticks(shared_.settings) + ticks_a_second;
}

void VerbsLink::request_close() {
  is_disconnecting = true;
  send_control({ControlMessage::Kind::close_request});
  enter(Phase::closing);
}

void VerbsLink::advance_closing() {
  if (phase_ < Phase::closing && is_busy() && message_lane_ && phase_ticks_ < turn_ticks) return;
  if (phase_ < Phase::closing) enter(Phase::closing);
  if (phase_ == Phase::closing && (phase_ticks_ >= close_ticks || has_closed)) enter(Phase::unanswered);
  const bool is_forced = !is_reachable() || (phase_ == Phase::unanswered && shared_.slots.was_refused);
  const auto is_moving_data = [](const Lane& lane) { return lane.bytes_in_flight() > 0; };
  if (!is_ready_ && (is_forced || (flush_lanes() && std::ranges::none_of(lanes_, is_moving_data)))) {
    is_ready_ = true;
    send_control({ControlMessage::Kind::close_ready});
  }
  if (is_forced || (is_ready_ && peer_is_ready_)) finish_closing();
}

void VerbsLink::finish_closing() {
  for (Lane& lane : lanes_) lane.close();
  ++epoch_;
  is_disconnecting = is_ready_ = peer_is_ready_ = expects_send_ = false;
  mode_ = Mode::rails;
  ticks_without_rails_ = -1;
  enter(Phase::closed);
}

}  // namespace weft::verbs
