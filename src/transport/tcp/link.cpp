#include "transport/tcp/link.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

namespace weft::tcp {
namespace {

// Beyond this, copying a message costs about as much as a system call of its own.
constexpr std::size_t most_coalesced = 8 * KiB;
// What follows a large payload is likely another, which should land in place too.
constexpr std::size_t read_after_gap = 1 * KiB;

Frame frame_for(Frame::Kind kind, const Header& header, Bytes payload) {
  return {kind, static_cast<std::uint32_t>(payload.size()), header};
}

std::string why_no_path(const Contact& remote) {
  if (remote.addresses.empty())
    return "it listens on its loopback only. Set WEFT_IFACES to a network that the hosts share.";
  return fmt::format(
      "its address {} is also an address of this host, and it has no other. Set WEFT_IFACES to a network "
      "that the hosts share.",
      remote.addresses.front().text());
}

}  // namespace

TcpLink::TcpLink(Station& station, ProcessId remote)
    : Link(remote, link_limits),
      station_(station),
      outbox_(station.courier.outbox_for(remote)),
      remote_{remote} {}

Sent TcpLink::try_send(const Header& header, Bytes payload) try {
  if (!is_usable()) [[unlikely]]
    return state_ == State::departed ? Sent::yes : Sent::failed;
  const bool may_wait = payload.size() <= most_coalesced && burst_.may_wait(station_.polls, station_.clock);
  const Outbox::Put put = outbox_.put(frame_for(Frame::Kind::message, header, payload), payload, may_wait);
  if (!may_wait || put == Outbox::Put::written) burst_.sent_at_once(station_.clock);
  return account(put, payload);
} catch (const std::exception&) {
  station_.context.end_job_for_exception("TCP");
}

std::byte* TcpLink::reserve(Size) try {
  if (!is_usable()) return state_ == State::departed ? station_.reserved.get() : nullptr;
  if (!has_unsent_ || outbox_.can_take()) return station_.reserved.get();
  account(Outbox::Put::refused, {});
  return nullptr;
} catch (const std::exception&) {
  station_.context.end_job_for_exception("TCP");
}

void TcpLink::commit(const Header& header, Size size) {
  try_send(header, bytes_at(station_.reserved.get(), size));
}

Sent TcpLink::try_send_zero_copy(const Header& header, Bytes payload, Completion& done) try {
  if (is_usable()) {
    make_busy();
    return account(outbox_.lend(frame_for(Frame::Kind::lent, header, payload), payload, done), payload);
  }
  if (state_ == State::failed) return Sent::failed;
  returned_.push_back(&done);
  make_busy();
  return Sent::yes;
} catch (const std::exception&) {
  station_.context.end_job_for_exception("TCP");
}

bool TcpLink::is_usable() {
  if (state_ == State::unused) [[unlikely]]
    call();
  return state_ == State::connected || state_ == State::calling;
}

Sent TcpLink::account(Outbox::Put put, Bytes payload) {
  station_.last_active_poll = station_.polls;
  has_unsent_ = put != Outbox::Put::written;
  if (has_unsent_) make_busy();
  if (put == Outbox::Put::refused) {
    wants_room_ = true;
    has_room_ = false;
    return Sent::full;
  }
  if (put == Outbox::Put::unattended) station_.courier.attend(outbox_);
  said_goodbye_ = false;
  ++traffic_.messages;
  traffic_.bytes += std::ssize(payload);
  return Sent::yes;
}

void TcpLink::make_busy() {
  if (!is_linked()) station_.busy.push_back(*this);
}

void TcpLink::learn(Contact contact) {
  contact_ = std::move(contact);
  remote_.host = contact_->host;
}

void TcpLink::call() {
  const Contact contact = *std::exchange(contact_, std::nullopt);
  const auto secret = station_.context.secret_of(peer.job);
  auto paths = paths_between(station_.contact, station_.interfaces, contact);
  if (!secret || paths.empty()) {
    const std::string why = secret ? why_no_path(contact) : "the secret of its job is not known here.";
    return break_with(ErrorClass::other, fmt::format("{}: {}", cannot_connect(station_.self, remote_), why));
  }
  state_ = State::calling;
  station_.courier.call({remote_, key_from(*secret), std::move(paths)});
}

void TcpLink::on_news(const Courier::News& news) {
  if (state_ == State::failed) return;
  if (news.socket < 0) return break_with(ErrorClass::other, news.failure);
  state_ = State::connected;
  socket_ = news.socket;
  remote_ = news.peer;
  remote_end_ = os::remote_endpoint(socket_).value_or(os::Endpoint());
  contact_.reset();
  const auto own_end = os::local_endpoint(socket_);
  for (const os::Interface& interface : station_.interfaces)
    if (own_end && interface.address == own_end->address) traffic_.rail = interface.name;
}

bool TcpLink::flush() {
  burst_.flushed(station_.clock);
  const Outbox::State outbox = outbox_.flush(returned_);
  has_unsent_ = !outbox.is_empty;
  has_room_ = outbox.has_room;
  return !returned_.empty() || (wants_room_ && has_room_) || failure_;
}

void TcpLink::report(Sink& sink) {
  for (Completion* done : std::exchange(returned_, {})) done->on_transferred(true);
  for (Completion* done : std::exchange(lost_, {})) done->on_transferred(false);
  if (failure_)
    sink.on_failure(*this, *std::exchange(failure_, std::nullopt));
  else if (has_room_ && std::exchange(wants_room_, false))
    sink.on_room(*this);
}

TcpLink::Received TcpLink::receive(Sink& sink) {
  const MutableBytes gap = reader_.gap();
  std::byte* const buffer = station_.read_buffer.get();
  iovec parts[] = {{gap.data(), gap.size()}, {buffer, read_after_gap}};
  msghdr scattered{.msg_iov = parts, .msg_iovlen = 2};
  const auto count =
      gap.empty() ? ::recv(socket_, buffer, Station::read_size, 0) : ::recvmsg(socket_, &scattered, 0);
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return Received::nothing;
  if (count <= 0) {
    end_of_stream(count < 0 ? errno : 0);
    return Received::end;
  }
  sink_ = &sink;
  const std::size_t in_gap = std::min<std::size_t>(count, gap.size());
  if (in_gap > 0) reader_.filled(in_gap, *this);
  if (reader_.feed({buffer, count - in_gap}, *this)) return Received::something;
  break_with(ErrorClass::other,
             fmt::format("{} got a malformed frame from {} ({}) over TCP. Either that rank has overwritten "
                         "Weft's memory or socket, or the network corrupts data.",
                         name_of(station_.self, station_.self), name_of(remote_, station_.self),
                         remote_end_.text()));
  return Received::end;
}

std::byte* TcpLink::place_for(const Frame& frame) {
  return sink_->receive_buffer(*this, frame.header, frame.size);
}

void TcpLink::on_frame(const Frame& frame, Bytes payload) {
  if (frame.kind == Frame::Kind::goodbye) {
    heard_goodbye_ = true;
    os::set_option(socket_, IPPROTO_TCP, TCP_QUICKACK, 1);  // the peer waits for the acknowledgement
  } else if (frame.kind == Frame::Kind::receipt) {
    outbox_.on_receipt();
    make_busy();
  } else {
    heard_goodbye_ = false;
    if (frame.needs_receipt()) send_control(Frame::Kind::receipt);
    sink_->on_message(*this, frame.header, payload);
  }
}

void TcpLink::send_control(Frame::Kind kind) {
  if (outbox_.put({kind}, {}, false) == Outbox::Put::unattended) station_.courier.attend(outbox_);
  has_unsent_ = true;
  make_busy();
}

bool TcpLink::close() {
  if (state_ != State::calling && state_ != State::connected) return !is_linked();
  if (!std::exchange(said_goodbye_, true)) send_control(Frame::Kind::goodbye);
  return !is_linked() && outbox_.is_delivered();
}

void TcpLink::end_of_stream(int error) {
  if (heard_goodbye_) {
    // What is sent to a process that has finished would never have been received anyway.
    state_ = State::departed;
    outbox_.abandon(returned_);
    return make_busy();
  }
  if (const int earlier = outbox_.error(); earlier != 0 && earlier != EPIPE) error = earlier;
  const std::string lost =
      fmt::format("{} lost its TCP connection to {} ({})", name_of(station_.self, station_.self),
                  name_of(remote_, station_.self), remote_end_.text());
  if (error == 0 || error == ECONNRESET || error == EPIPE)
    return break_with(ErrorClass::proc_aborted,
                      lost + ": that rank crashed, was killed or exited without MPI_Finalize.");
  break_with(
      ErrorClass::proc_aborted,
      fmt::format("{}: that host has not answered for {} s ({}). It is down or cut off; if it still "
                  "answers ping, look for unequal MTUs on the path. WEFT_TCP_HOST_TIMEOUT sets the wait.",
                  lost, station_.context.settings().tcp_host_timeout, errno_text(error)));
}

void TcpLink::break_with(ErrorClass error_class, std::string why) {
  state_ = State::failed;
  wants_room_ = false;
  failure_.emplace(error_class, std::move(why));
  outbox_.abandon(lost_);
  make_busy();
}

}  // namespace weft::tcp
