// The part of VerbsLink that chooses its lanes: moving to another lane or to TCP and back, and telling the
// user.

#include "transport/verbs/link.hpp"

namespace weft::verbs {

// How long a fatal report waits for the peer's pong, so that it can say whether the peer is alive.
constexpr int pong_seconds = 2;

// Uses the open lanes; a spare one only while none before it is open.
void VerbsLink::choose_lanes() {
  bool has_open_lane = false;
  for (Lane& lane : lanes_) {
    if (lane.take_verified()) report_failover(lane);
    lane.is_in_use = has_slot && lane.open_pair() && !(lane.path.is_spare && has_open_lane);
    has_open_lane |= lane.open_pair() != nullptr;
  }
  Lane* chosen = nullptr;
  for (std::size_t i = 0, index = first_lane_; i < lanes_.size(); ++i) {
    Lane& lane = lanes_[index];
    if (lane.is_in_use && (!chosen || chosen->speed.is_much_slower_than(lane.speed))) chosen = &lane;
    if (++index == lanes_.size()) index = 0;
  }
  if (std::exchange(message_lane_, chosen) != chosen) fast_pair_ = nullptr;
  if (!has_open_lane) return try_next_lane();
  if (mode_ == Mode::tcp) mode_ = Mode::rails;
  ticks_without_rails_ = -1;
}

// The initiator tries the spare paths one after another, and the responder follows.
void VerbsLink::try_next_lane() {
  const bool have_all_failed = std::ranges::all_of(lanes_, &Lane::has_failed);
  // A link that is being closed still gets its turn on TCP, or it might never send.
  if (is_disconnecting &&
      !(have_all_failed && lanes_.size() == paths_.size() && shared_.may_use_tcp && !tcp_failure))
    return;
  if (lanes_.size() < paths_.size() && have_all_failed && is_reachable()) add_lane();
  const auto next = std::ranges::find_if_not(lanes_, &Lane::has_failed);
  if (next == lanes_.end()) return on_all_lanes_dead();
  if (is_initiator && has_slot) next->start();
}

// Probes all lanes. The failure is printed only once one of them is seen to work, because if the peer has
// died, that alone should be reported.
void VerbsLink::on_lane_failed() {
  for (Lane& lane : lanes_) lane.verify();
  request_advance();
}

void VerbsLink::send_ping() {
  peer_has_answered_ = false;
  if (is_reachable()) shared_.control.send(peer, {ControlMessage::Kind::ping});
}

void VerbsLink::on_control_lost(const Error& why) {
  tcp_failure = why;
  on_lane_failed();
}

void VerbsLink::check_for_exit() {
  if (has_exited || !shared_.control.has_exited(peer)) return;
  has_closed = has_exited = true;
  request_advance();
}

void VerbsLink::on_tick() {
  check_for_exit();
  for (Lane& lane : lanes_) lane.on_tick();
  ++silent_ticks_;
  ++phase_ticks_;
  if (is_disconnecting) request_advance();
  if (is_initiator && has_slot && !is_disconnecting && is_reachable() && !has_closed && !sent_closing_ &&
      ticks_without_rails_ < 0)
    for (Lane& lane : lanes_)
      if (!lane.path.is_spare || !message_lane_) lane.retry();
  if (ticks_without_rails_ < 0 || mode_ == Mode::none) return;
  ++ticks_without_rails_;
  request_advance();
}

void VerbsLink::report_failover(const Lane& working) {
  for (Lane& lane : lanes_) {
    if (!lane.take_unreported_fault() || has_closed || sent_closing_) continue;
    const std::string outcome =
        &lane == &working ? "the connection was made again" : "its traffic moved to " + working.name();
    shared_.control.print_once(
        "rail " + lane.rail.name(),
        fmt::format("rail {} between {} and {} failed: {}. Nothing was lost: {}.", lane.name(),
                    shared_.address.host, address.host, lane.fault().value_or(Fault{}).text, outcome));
  }
}

void VerbsLink::on_all_lanes_dead() {
  check_for_exit();
  if (mode_ == Mode::none || has_closed) return;
  if (shared_.may_use_tcp && !tcp_failure) {
    if (mode_ != Mode::tcp) send_ping();
    mode_ = Mode::tcp;
    for (Lane& lane : lanes_) lane.take_unreported_fault();
    if (std::exchange(peer_has_answered_, false))
      shared_.control.print_once(
          "tcp", fmt::format("no RDMA rail works between {} and {}. Nothing was lost: their traffic moved to "
                             "TCP, which is slower.{}",
                             shared_.address.host, address.host, list_faults()));
    return;
  }
  if (ticks_without_rails_ < 0) {
    ticks_without_rails_ = 0;
    send_ping();
  }
  if (!tcp_failure && !peer_has_answered_ && ticks_without_rails_ < pong_seconds * ticks_a_second) return;
  give_up();
  shared_.sink->on_failure(*this, explain_failure());
}

void VerbsLink::give_up() {
  mode_ = Mode::none;
  for (Lane& lane : lanes_) lane.mark_dead();
  enter(Phase::closed);
  to_resend_.clear();
  wants_space_ = false;
}

bool VerbsLink::on_peer_died() {
  tcp_failure = Error(ErrorClass::proc_failed, "it has died");
  shared_.control.on_peer_died(peer);
  if (mode_ != Mode::none) give_up();
  return false;
}

std::string VerbsLink::list_faults() const {
  std::string lines;
  for (const Lane& lane : lanes_)
    if (const auto& fault = lane.fault(); fault && !fault->text.empty())
      lines += fmt::format("\n  {}: {}", lane.name(), fault->text);
  return lines;
}

Error VerbsLink::explain_failure() const {
  std::string text = fmt::format("{} cannot reach {} over RDMA{}\n",
                                 name_process(shared_.context.identity().self, shared_.address),
                                 name_process(peer, address), list_faults());
  if (tcp_failure)
    return {tcp_failure->error_class(),
            text + fmt::format("  Rank {} does not answer over TCP, by which RDMA connections are set up: {}",
                               peer.rank, tcp_failure->message())};

  // A peer that gave up the last rail itself may be too busy reporting that to answer the ping.
  text += silent_ticks_ <= ticks_without_rails_ + 1
              ? fmt::format("  Rank {} is alive: it answers over TCP.\n", peer.rank)
              : fmt::format("  Rank {} has not answered over TCP within {} s; it may be busy outside MPI.\n",
                            peer.rank, pong_seconds);
  Fault::Cause cause = Fault::Cause::flushed;
  for (const Lane& lane : lanes_) cause = std::max(cause, lane.fault().value_or(Fault{}).cause);
  return {ErrorClass::other, text + advice_for(cause) +
                                 "\n  With tcp in WEFT_TRANSPORTS, the job would have carried on over TCP."};
}

}  // namespace weft::verbs
