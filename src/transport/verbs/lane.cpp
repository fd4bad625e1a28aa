#include "transport/verbs/lane.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "os/thread.hpp"

namespace weft::verbs {
namespace {

constexpr std::uint32_t least_mtu = 256;
// Connections in a row that pass their probes and break before they carry anything.
constexpr int most_fruitless_attempts = 4;

// Twice the time in which the adapter should have given up by itself.
int ticks_of_patience(const Settings& settings) {
  const os::Nanoseconds retries = (Size{4096} << settings.verbs_timeout) * (settings.verbs_retries + 1);
  return static_cast<int>(std::max(2 * retries, 2 * os::second) / tick);
}

std::uint32_t allowed_mtu(const Settings& settings) { return std::stoi(settings.verbs_mtu); }

}  // namespace

std::string name_process(ProcessId process, const Address& address) {
  return fmt::format("rank {} on {}", process.rank, address.host);
}

Lane::Lane(Fabric& fabric, Partner& partner, std::uint32_t index, const Path& way)
    : rail(*fabric.rails[way.local_port]),
      path(way),
      fabric_(fabric),
      partner_(partner),
      index_(index),
      mtu_(widest_mtu()) {}

std::string Lane::name() const {
  if (rail.name() == remote().name) return rail.name();
  return partner_.leads ? rail.name() + " to " + remote().name : remote().name + " to " + rail.name();
}

std::uint32_t Lane::widest_mtu() const {
  return std::min<std::uint32_t>({rail.port.address.mtu, remote().mtu, allowed_mtu(fabric_.settings)});
}

void Lane::signal(Signal::Kind kind, Bytes payload, bool has_worked) {
  if (partner_.takes_signals())
    fabric_.control.send(partner_.id, {kind, index_, attempt_, has_worked}, payload);
}

void Lane::signal_fault(Signal::Kind kind, bool has_worked) {
  const std::string bytes = fault_.value_or(Fault{}).encode();
  signal(kind, std::as_bytes(std::span(bytes)), has_worked);
}

// Setting up

// Runs a step that may fail in words, which is then the end of the lane.
bool Lane::attempt(FunctionRef<void()> step, Fault::Cause cause) {
  try {
    const os::SignalsBlocked uninterrupted;
    if (!rail.outage()) step();
  } catch (const Error& error) {
    if (cause == Fault::Cause::resources && fabric_.registrations.shed()) return attempt(step, cause);
    rail.check_port();
    note(rail.outage().value_or(Fault{cause, error.message()}));
    retire();
    return false;
  }
  if (!rail.outage()) return true;
  note(rail.outage().value_or(Fault{}));
  retire();
  return false;
}

bool Lane::make_pair() {
  drop_pair();
  return attempt([&] { pair_ = &rail.adopt(std::make_unique<QueuePair>(rail, partner_)); },
                 Fault::Cause::resources);
}

bool Lane::connect(const Terms& theirs) {
  mtu_ = std::bit_floor(std::max(std::min(theirs.mtu, widest_mtu()), least_mtu));
  return attempt([&] { pair_->connect(path, remote(), theirs, mtu_, partner_.leads); },
                 Fault::Cause::silence);
}

void Lane::offer() {
  ++attempt_;
  if (!is_dead() && make_pair()) signal(Signal::Kind::offer, bytes_of(pair_->terms(mtu_)));
}

void Lane::on_signal(const Signal& received, Bytes payload) {
  if (is_dead()) return;
  if (received.kind == Signal::Kind::offer) attempt_ = received.attempt;
  if (received.kind != Signal::Kind::retired && received.attempt != attempt_) return;
  switch (received.kind) {
    case Signal::Kind::offer:
    case Signal::Kind::answer: return on_terms(received, payload);
    case Signal::Kind::proven:
      if (pair_) open();
      return;
    default: break;
  }
  Fault theirs = Fault::decode(text_of(payload));
  const bool says_more = theirs.cause == Fault::Cause::port_down && received.kind == Signal::Kind::retired;
  if (!fault_ || fault_is_old_ || fault_->cause == Fault::Cause::echo || says_more)
    fault_ = std::move(theirs);
  fault_is_old_ = false;
  if (received.kind == Signal::Kind::broken)
    return recover(received.has_worked || (pair_ && pair_->has_worked()));
  drop_pair();
  state_ = State::dead;
}

void Lane::on_terms(const Signal& received, Bytes payload) {
  Terms theirs;
  if (payload.size() != sizeof theirs) return;
  std::memcpy(&theirs, payload.data(), sizeof theirs);
  if (received.kind == Signal::Kind::offer) {
    if (make_pair() && connect(theirs)) signal(Signal::Kind::answer, bytes_of(pair_->terms(mtu_)));
  } else if (pair_ && connect(theirs)) {
    state_ = State::small_probe;
    wants_probe_ = true;
  }
}

void Lane::verify() {
  is_proven_ = false;
  wants_probe_ |= state_ == State::open;
}

bool Lane::advance() {
  if (pair_ && pair_->fault()) on_own_fault(pair_->fault().value_or(Fault{}));
  if (state_ == State::waiting && !partner_.takes_signals()) retire();
  if (!pair_) return true;
  if (probe_end_ != 0 && pair_->confirmed() >= probe_end_) on_probe_passed();
  if (wants_probe_ && !post_probe()) return false;
  return state_ != State::open || partner_.has_exited || pair_->return_credit();
}

bool Lane::post_probe() {
  if (!pair_->is_connected()) return false;
  if (!(state_ == State::full_probe ? pair_->check_packets_of(mtu_) : pair_->check())) return false;
  wants_probe_ = false;
  probe_end_ = pair_->posted();
  return true;
}

void Lane::on_probe_passed() {
  probe_end_ = 0;
  if (state_ == State::open) {
    is_proven_ = !wants_probe_;
  } else if (state_ == State::small_probe) {
    state_ = State::full_probe;
    wants_probe_ = true;
  } else {
    signal(Signal::Kind::proven);
    announce_mtu();
    open();
  }
}

void Lane::open() {
  state_ = State::open;
  is_proven_ = true;
  fault_is_old_ = true;
}

void Lane::announce_mtu() {
  const std::string& here = fabric_.address.host;
  const std::string& there = partner_.address.host;
  if (lost_mtu_ != 0) {
    has_news_ = false;
    fabric_.control.announce(
        "narrow path",
        fmt::format("the path between {} and {} on {} loses packets of {} bytes, although both ports allow "
                    "them. Weft uses an MTU of {} there, and treats other such paths alike. Check the MTU of "
                    "the switches; WEFT_VERBS_MTU={} saves the time spent probing.",
                    here, there, name(), std::exchange(lost_mtu_, 0), mtu_, mtu_));
  } else if (rail.port.address.mtu != remote().mtu && mtu_ < allowed_mtu(fabric_.settings)) {
    fabric_.control.announce(
        "unequal ports",
        fmt::format(
            "{} on {} has an MTU of {} and {} on {} has {}. Weft uses the smaller wherever ports differ.",
            rail.name(), here, rail.port.address.mtu, remote().name, there, remote().mtu));
  }
}

// Failing

void Lane::on_own_fault(Fault fault) {
  rail.check_port();
  const bool has_worked = pair_->has_worked();
  // Whatever else was seen, a port that is down explains it.
  if (const auto& outage = rail.outage()) fault = *outage;
  if (state_ == State::full_probe && !rail.outage() && partner_.takes_signals()) {
    if (mtu_ > least_mtu) {
      lost_mtu_ = std::exchange(mtu_, mtu_ / 2);
      return offer();
    }
    fault.cause = Fault::Cause::large_packets;
  }
  note(std::move(fault));
  if (rail.outage() || !partner_.takes_signals() || (partner_.leads && state_ != State::open))
    return retire();
  if (partner_.leads) return recover(has_worked);
  drop_pair();
  signal_fault(Signal::Kind::broken, has_worked);
}

// The first fault since the lane was last open is the one that tells the story.
void Lane::note(Fault fault) {
  fault.text =
      fmt::format("at {}, {}", name_process(fabric_.context.identity().self, fabric_.address), fault.text);
  const bool says_more = fault.cause == Fault::Cause::port_down || fault.cause == Fault::Cause::large_packets;
  if (!fault_ || fault_is_old_ || fault_->cause == Fault::Cause::echo || says_more) fault_ = std::move(fault);
  fault_is_old_ = false;
  has_news_ = true;
  partner_.on_lane_failed();
}

// Congestion, a bad key or a path that has become narrower all break a connection on a rail that is sound.
void Lane::recover(bool has_worked) {
  const bool is_blameless = has_worked || (fault_ && fault_->cause == Fault::Cause::access);
  fruitless_attempts_ = is_blameless ? 0 : fruitless_attempts_ + 1;
  fruitless_attempts_ < most_fruitless_attempts ? offer() : retire();
}

void Lane::drop_pair() {
  if (pair_) partner_.resend(std::exchange(pair_, nullptr)->abandon());
  state_ = State::waiting;
  wants_probe_ = is_proven_ = false;
  probe_end_ = confirmed_at_tick_ = 0;
  stalled_ticks_ = give_up_at_tick_ = 0;
}

void Lane::retire() {
  drop_pair();
  state_ = State::dead;
  signal_fault(Signal::Kind::retired, false);
  partner_.stir();
}

// The watchdog

void Lane::on_tick() {
  if (!pair_ || state_ == State::waiting) return;
  const bool has_moved = std::exchange(confirmed_at_tick_, pair_->confirmed()) != pair_->confirmed();
  if (has_moved || (state_ == State::open && !pair_->expects_completion())) {
    stalled_ticks_ = give_up_at_tick_ = 0;
    // Sends that were not signalled need something after them. And without TCP, nothing else would
    // notice that an idle peer has gone.
    const bool is_unsure = pair_->posted() > pair_->confirmed() || partner_.tcp_failure;
    if (!has_moved && is_unsure && !partner_.has_closed) {
      wants_probe_ = true;
      partner_.stir();
    }
    return;
  }
  if (++stalled_ticks_ == 2) {
    pair_->release_share_of_rail();
    partner_.stir();
  }
  // A peer that computes leaves its receive queue empty for as long as it likes. Only if it answers over
  // TCP, and so has been polling, is the rail to blame. A probe needs nothing from it.
  const int patience = ticks_of_patience(fabric_.settings);
  if (stalled_ticks_ == patience) partner_.ask_if_alive();
  const bool nobody_to_ask = state_ != State::open || !partner_.takes_signals();
  if (stalled_ticks_ == give_up_at_tick_ || (stalled_ticks_ >= patience && nobody_to_ask))
    pair_->blame({Fault::Cause::silence, fmt::format("{} had no answer for {} s",
                                                     pair_->posted() > 0 ? pair_->describe(pair_->confirmed())
                                                                         : "the connection request",
                                                     stalled_ticks_ / ticks_a_second)});
}

void Lane::on_peer_alive() {
  if (give_up_at_tick_ == 0 && stalled_ticks_ >= ticks_of_patience(fabric_.settings))
    give_up_at_tick_ = stalled_ticks_ + ticks_a_second;
}

}  // namespace weft::verbs
