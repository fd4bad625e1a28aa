#include "transport/verbs/lane.hpp"

#include <bit>

#include "os/thread.hpp"

namespace weft::verbs {
namespace {

constexpr std::uint32_t least_mtu = 256;
// A lane is given up after this many queue pairs in a row pass their probes and break before carrying data.
constexpr int most_failed_attempts = 4;
constexpr int longest_retry_pause = 16 * ticks_a_second;

std::uint32_t allowed_mtu(const Settings& settings) { return std::stoi(settings.verbs_mtu); }

}  // namespace

int stall_timeout_ticks(const Settings& settings) {
  const os::Nanoseconds retries = (Size{4096} << settings.verbs_timeout) * (settings.verbs_retries + 1);
  return static_cast<int>(std::max(2 * retries, 2 * os::second) / tick);
}

std::string name_process(ProcessId process, const VerbsAddress& address) {
  return fmt::format("rank {} on {}", process.rank, address.host);
}

Lane::Lane(SharedState& shared, LaneOwner& owner, std::uint32_t index, const Path& route)
    : rail(*shared.rails[route.local_port]),
      path(route),
      shared_(shared),
      owner_(owner),
      index_(index),
      mtu_(widest_mtu()) {}

std::string Lane::name() const {
  if (rail.name() == remote().name) return rail.name();
  return owner_.is_initiator ? rail.name() + " to " + remote().name : remote().name + " to " + rail.name();
}

std::uint32_t Lane::widest_mtu() const {
  return std::min<std::uint32_t>({rail.port.address.mtu, remote().mtu, allowed_mtu(shared_.settings)});
}

void Lane::send_control(ControlMessage::Kind kind, Bytes payload, bool has_worked) {
  owner_.send_control({kind, index_, attempt_, has_worked}, payload);
}

void Lane::send_fault(ControlMessage::Kind kind, bool has_worked) {
  const std::string bytes = fault_.value_or(Fault{}).encode();
  send_control(kind, std::as_bytes(std::span(bytes)), has_worked);
}

const Fault* Lane::find_known_fault() const {
  return shared_.dead_paths.find(name(), owner_.address.host, now());
}

bool Lane::give_up_for_known_fault() {
  const Fault* known = find_known_fault();
  if (!known) return false;
  keep_fault(*known, false);
  give_up();
  return true;
}

// A port that is down and a peer that has gone are found at once, and say nothing about the path.
void Lane::note_dead_path() {
  if (fault_ && !rail.outage() && owner_.is_reachable() && !owner_.has_closed)
    shared_.dead_paths.on_failure(name(), owner_.address.host, *fault_, now());
}

// Runs a set-up step. If the step throws or the port is down, the lane is given up and false returned.
bool Lane::try_step(FunctionRef<void()> step, Fault::Cause cause) {
  Fault fault;
  try {
    const os::SignalsBlocked uninterrupted;
    rail.open();
    if (rail.outage()) rail.check_port();
    if (!rail.outage()) step();
    if (!rail.outage()) return true;
  } catch (const Error& error) {
    if (cause == Fault::Cause::resources && shared_.registrations.evict_all()) return try_step(step, cause);
    rail.check_port();
    ConnectionSlots& slots = shared_.slots;
    const bool has_other_links = slots.held() + slots.count(Phase::unanswered) > 1 && rail.pair_count() > 0;
    if (cause == Fault::Cause::resources && !rail.outage() &&
        (has_other_links || rail.draining_pairs() > 0)) {
      slots.limit = std::clamp<Size>(rail.pair_count() * 3 / 4, 1, slots.limit);
      slots.was_refused = owner_.was_pair_refused = true;
      owner_.request_advance();
      return false;
    }
    fault = {cause, error.message()};
  }
  record_fault(rail.is_open() ? rail.outage().value_or(fault) : fault);
  if (cause == Fault::Cause::no_answer) note_dead_path();
  give_up();
  return false;
}

bool Lane::make_pair() {
  drop_pair();
  return try_step([&] { pair_ = &rail.adopt(std::make_unique<QueuePair>(rail, path, owner_)); },
                  Fault::Cause::resources);
}

bool Lane::connect(const QueuePairInfo& peer_info) {
  mtu_ = std::bit_floor(std::max(std::min(peer_info.mtu, widest_mtu()), least_mtu));
  return try_step([&] { pair_->connect(path, remote(), peer_info, mtu_, owner_.is_initiator); },
                  Fault::Cause::no_answer);
}

void Lane::start() {
  if (state_ == State::closed && !give_up_for_known_fault()) request_connection();
}

void Lane::retry() {
  if (state_ != State::dead || --ticks_to_retry_ > 0 || find_known_fault()) return;
  failed_attempts_ = 0;
  request_connection();
}

void Lane::close() {
  drop_pair();
  state_ = State::closed;
  has_failed_ = false;
  failed_attempts_ = 0;
}

void Lane::request_connection() {
  ++attempt_;
  if (make_pair()) send_control(ControlMessage::Kind::connect_request, bytes_of(pair_->info(mtu_)));
}

void Lane::answer_request(const QueuePairInfo& peer_info) {
  if (!give_up_for_known_fault() && make_pair() && connect(peer_info))
    send_control(ControlMessage::Kind::connect_reply, bytes_of(pair_->info(mtu_)));
}

// The initiator numbers the attempts, so only the responder's messages can be about an earlier one.
void Lane::on_control_message(const ControlMessage& received, Bytes payload) {
  if (!owner_.is_initiator) attempt_ = received.attempt;
  if (received.attempt != attempt_) return;
  if (state_ == State::dead && received.kind != ControlMessage::Kind::connect_request) return;
  switch (received.kind) {
    case ControlMessage::Kind::connect_request:
    case ControlMessage::Kind::connect_reply: return on_peer_info(received, payload);
    case ControlMessage::Kind::path_ok:
      if (pair_) open();
      return;
    default: break;
  }
  Fault remote_fault = Fault::decode(text_of(payload));
  const bool is_more_specific =
      remote_fault.cause == Fault::Cause::port_down && received.kind == ControlMessage::Kind::given_up;
  keep_fault(std::move(remote_fault), is_more_specific);
  if (received.kind == ControlMessage::Kind::broken)
    return recover(received.has_worked || (pair_ && pair_->has_worked()));
  mark_dead();
}

void Lane::on_peer_info(const ControlMessage& received, Bytes payload) {
  if (payload.size() != sizeof(QueuePairInfo)) return;
  const auto peer_info = load_unaligned<QueuePairInfo>(payload.data());
  if (received.kind == ControlMessage::Kind::connect_request) {
    drop_pair();
    request_ = peer_info;
  } else if (pair_ && connect(peer_info)) {
    state_ = State::small_probe;
    wants_probe_ = true;
  }
}

void Lane::verify() {
  is_verified_ = false;
  wants_probe_ |= state_ == State::open;
}

bool Lane::advance() {
  if (pair_ && pair_->fault())
    owner_.is_disconnecting ? close() : on_own_fault(pair_->fault().value_or(Fault{}));
  if (state_ <= State::waiting && !owner_.is_reachable()) give_up();
  if (request_ && owner_.has_slot) answer_request(std::exchange(request_, {}).value_or(QueuePairInfo{}));
  if (!pair_) return true;
  if (speed.has_sample(pair_->confirmed())) {
    const os::Nanoseconds time = now();
    rail.in_flight_limit.on_sample(speed.take_sample(time), time);
  }
  if (probe_end_ != 0 && pair_->confirmed() >= probe_end_) on_probe_passed();
  if (wants_probe_ && !post_probe()) return false;
  return state_ != State::open || owner_.has_exited || pair_->return_credit();
}

bool Lane::start_piece(const Piece& piece, Completion& done) {
  const bool was_idle = pair_->bytes_in_flight() < least_timed;
  if (!pair_->start(piece, done)) return false;
  if (piece.size >= least_timed) speed.on_started(piece.size, was_idle, pair_->posted(), now());
  return true;
}

bool Lane::post_probe() {
  if (!pair_->is_connected()) return false;
  if (!(state_ == State::full_probe ? pair_->probe_packets_of(mtu_) : pair_->probe())) return false;
  wants_probe_ = false;
  probe_end_ = pair_->posted();
  return true;
}

void Lane::on_probe_passed() {
  probe_end_ = 0;
  if (state_ == State::open) {
    is_verified_ = !wants_probe_;
  } else if (state_ == State::small_probe) {
    state_ = State::full_probe;
    wants_probe_ = true;
  } else {
    send_control(ControlMessage::Kind::path_ok);
    report_mtu();
    open();
  }
}

void Lane::open() {
  state_ = State::open;
  is_verified_ = true;
  fault_is_old_ = true;
  retry_pause_ = 0;
  shared_.dead_paths.on_success(name(), owner_.address.host);
  if (std::exchange(has_failed_, false) && owner_.is_initiator)
    shared_.control.print_once("return " + rail.name(),
                               fmt::format("rail {} between {} and {} works again.", name(),
                                           shared_.address.host, owner_.address.host));
}

void Lane::report_mtu() {
  const std::string& local_host = shared_.address.host;
  const std::string& remote_host = owner_.address.host;
  if (lost_mtu_ != 0) {
    has_unreported_fault_ = false;
    shared_.control.print_once(
        "narrow path",
        fmt::format("the path between {} and {} on {} loses packets of {} bytes, although both ports allow "
                    "them. Weft uses an MTU of {} there, and treats other such paths alike. Check the MTU of "
                    "the switches; WEFT_VERBS_MTU={} saves the time spent probing.",
                    local_host, remote_host, name(), std::exchange(lost_mtu_, 0), mtu_, mtu_));
  } else if (rail.port.address.mtu != remote().mtu && mtu_ < allowed_mtu(shared_.settings)) {
    shared_.control.print_once(
        "unequal ports",
        fmt::format(
            "{} on {} has an MTU of {} and {} on {} has {}. Weft uses the smaller wherever ports differ.",
            rail.name(), local_host, rail.port.address.mtu, remote().name, remote_host, remote().mtu));
  }
}

void Lane::on_own_fault(Fault fault) {
  rail.check_port();
  const bool has_worked = pair_->has_worked();
  // A port that is down explains any other fault.
  if (const auto& outage = rail.outage()) fault = *outage;
  if (state_ == State::full_probe && !rail.outage() && owner_.is_reachable()) {
    if (mtu_ > least_mtu) {
      lost_mtu_ = std::exchange(mtu_, mtu_ / 2);
      return request_connection();
    }
    fault.cause = Fault::Cause::large_packets;
  }
  record_fault(std::move(fault));
  const bool has_failed_probe = owner_.is_initiator && state_ != State::open;
  if (has_failed_probe) note_dead_path();
  if (rail.outage() || !owner_.is_reachable() || has_failed_probe) return give_up();
  if (owner_.is_initiator) return recover(has_worked);
  drop_pair();
  send_fault(ControlMessage::Kind::broken, has_worked);
}

// Keeps the first fault since the lane was last open, since later ones are usually its consequences.
void Lane::keep_fault(Fault fault, bool is_more_specific) {
  if (std::exchange(fault_is_old_, false) || !fault_ || fault_->cause == Fault::Cause::flushed ||
      is_more_specific)
    fault_ = std::move(fault);
}

void Lane::record_fault(Fault fault) {
  fault.text =
      fmt::format("at {}, {}", name_process(shared_.context.identity().self, shared_.address), fault.text);
  const bool is_more_specific =
      fault.cause == Fault::Cause::port_down || fault.cause == Fault::Cause::large_packets;
  keep_fault(std::move(fault), is_more_specific);
  if (has_failed_) return;
  has_unreported_fault_ = true;
  owner_.on_lane_failed();
}

// Replaces the queue pair: congestion, a bad key or a lowered path MTU can break one on a sound rail.
void Lane::recover(bool has_worked) {
  const bool is_transient = has_worked || (fault_ && fault_->cause == Fault::Cause::access);
  failed_attempts_ = is_transient ? 0 : failed_attempts_ + 1;
  failed_attempts_ < most_failed_attempts ? request_connection() : give_up();
}

void Lane::drop_pair() {
  if (pair_) owner_.resend(std::exchange(pair_, nullptr)->abandon());
  state_ = State::waiting;
  request_.reset();
  speed.drop_sample();
  wants_probe_ = is_verified_ = is_in_use = false;
  probe_end_ = confirmed_at_tick_ = 0;
  stalled_ticks_ = give_up_at_tick_ = 0;
}

void Lane::mark_dead() {
  drop_pair();
  state_ = State::dead;
  has_failed_ = true;
  ticks_to_retry_ = retry_pause_ = std::clamp(2 * retry_pause_, ticks_a_second, longest_retry_pause);
}

void Lane::give_up() {
  mark_dead();
  send_fault(ControlMessage::Kind::given_up, false);
  owner_.request_advance();
}

void Lane::on_tick() {
  if (!pair_ || state_ == State::waiting) return;
  const bool has_moved = std::exchange(confirmed_at_tick_, pair_->confirmed()) != pair_->confirmed();
  if (has_moved || (state_ == State::open && !pair_->expects_completion())) {
    stalled_ticks_ = give_up_at_tick_ = 0;
    // Unsignalled sends are confirmed only by a later completion, so a probe follows them. Without the
    // control connection, a probe is also the only way to notice that an idle peer has gone.
    const bool is_unsure = pair_->posted() > pair_->confirmed() || owner_.tcp_failure;
    if (!has_moved && is_unsure && !owner_.has_closed) {
      wants_probe_ = true;
      owner_.request_advance();
    }
    return;
  }
  if (++stalled_ticks_ == 2) {
    pair_->release_share_of_rail();
    owner_.request_advance();
  }
  // A peer that computes may leave its receive queue empty for any time. So an open lane has failed only if
  // the peer answers a ping over TCP, which shows that it polls. Set-up probes need no receive, but on iWARP
  // they wait until the peer has accepted the connection.
  const int timeout_ticks = stall_timeout_ticks(shared_.settings);
  if (stalled_ticks_ == timeout_ticks) owner_.send_ping();
  const bool cannot_ping = (state_ != State::open && pair_->is_connected()) || !owner_.is_reachable();
  if (stalled_ticks_ == give_up_at_tick_ || (stalled_ticks_ >= timeout_ticks && cannot_ping))
    pair_->set_fault(
        {Fault::Cause::no_answer,
         fmt::format("{} had no answer for {} s",
                     pair_->posted() > 0 ? pair_->describe(pair_->confirmed()) : "the connection request",
                     stalled_ticks_ / ticks_a_second)});
}

void Lane::on_pong() {
  if (give_up_at_tick_ == 0 && stalled_ticks_ >= stall_timeout_ticks(shared_.settings))
    give_up_at_tick_ = stalled_ticks_ + ticks_a_second;
}

}  // namespace weft::verbs
