// What a link does and says when its lanes fail.
#include <algorithm>

#include "transport/verbs/link.hpp"

namespace weft::verbs {
namespace {

// How long the last message waits to learn whether the peer is alive.
constexpr int answer_seconds = 2;

}  // namespace

// The others may be as dead, and nothing is announced until one of them has been seen to work: if it is
// the peer that has died, that is the only news.
void VerbsLink::on_lane_failed() {
  for (Lane& lane : lanes_) lane.verify();
  stir();
}

void VerbsLink::ask_if_alive() {
  peer_has_answered_ = false;
  if (takes_signals()) fabric_.control.send(peer, {Signal::Kind::ping});
}

void VerbsLink::on_control_lost(const Error& why) {
  tcp_failure = why;
  on_lane_failed();
}

void VerbsLink::check_for_exit() {
  if (has_exited || !fabric_.control.has_exited(peer)) return;
  has_closed = has_exited = true;
  stir();
}

void VerbsLink::on_tick() {
  check_for_exit();
  for (Lane& lane : lanes_) lane.on_tick();
  if (ticks_without_rails_ < 0 || way_ == Way::none) return;
  ++ticks_without_rails_;
  stir();
}

void VerbsLink::announce_healing(const Lane& working) {
  for (Lane& lane : lanes_) {
    if (!lane.take_news() || has_closed || said_goodbye_) continue;
    const std::string cure =
        &lane == &working ? "the connection was made again" : "its traffic moved to " + working.name();
    fabric_.control.announce(
        "rail " + lane.name(),
        fmt::format("rail {} between {} and {} failed: {}. Nothing was lost: {}.", lane.name(),
                    fabric_.address.host, address.host, lane.fault().value_or(Fault{}).text, cure));
  }
}

void VerbsLink::on_all_lanes_dead() {
  check_for_exit();
  if (way_ == Way::none || has_closed) return;
  if (fabric_.may_use_tcp && !tcp_failure) {
    if (way_ != Way::tcp) ask_if_alive();
    way_ = Way::tcp;
    if (std::exchange(peer_has_answered_, false))
      fabric_.control.announce(
          "tcp", fmt::format("no RDMA rail works between {} and {}. Nothing was lost: their traffic moved to "
                             "TCP, which is slower.{}",
                             fabric_.address.host, address.host, list_faults()));
    return;
  }
  if (ticks_without_rails_ < 0) {
    ticks_without_rails_ = 0;
    ask_if_alive();
  }
  if (!tcp_failure && !peer_has_answered_ && ticks_without_rails_ < answer_seconds * ticks_a_second) return;
  way_ = Way::none;
  in_doubt_.clear();
  owes_room_ = false;
  fabric_.sink->on_failure(*this, explain_failure());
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
                                 name_process(fabric_.context.identity().self, fabric_.address),
                                 name_process(peer, address), list_faults());
  if (tcp_failure)
    return {tcp_failure->error_class(),
            text + fmt::format("  Rank {} does not answer over TCP, by which RDMA connections are set up: {}",
                               peer.rank, tcp_failure->message())};

  text += peer_has_answered_
              ? fmt::format("  Rank {} is alive: it answers over TCP.\n", peer.rank)
              : fmt::format("  Rank {} has not answered over TCP within {} s; it may be busy outside MPI.\n",
                            peer.rank, answer_seconds);
  Fault::Cause cause = Fault::Cause::echo;
  for (const Lane& lane : lanes_) cause = std::max(cause, lane.fault().value_or(Fault{}).cause);
  return {ErrorClass::other, text + advice_for(cause) +
                                 "\n  With tcp in WEFT_TRANSPORTS, the job would have carried on over TCP."};
}

}  // namespace weft::verbs
