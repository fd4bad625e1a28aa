#include "transport/tcp/link.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>

namespace weft::tcp {
namespace {

// Beyond this, copying a message costs about as much as a system call of its own.
constexpr std::size_t most_coalesced = 8 * KiB;
// Little is read beyond a large payload: the next is likely large too, and should avoid the copy as well.
constexpr std::size_t read_after_payload = 1 * KiB;
// After a frame of this size the next read is that short too, until one is filled by small frames.
constexpr Size large_frame = 32 * KiB;

Frame frame_for(Frame::Kind kind, const Header& header, Bytes payload) {
  return {kind, static_cast<std::uint32_t>(payload.size()), header};
}

std::string why_no_path(const TcpAddress& remote) {
  if (remote.addresses.empty())
    return "it listens on its loopback only. Set WEFT_IFACES to a network that the hosts share.";
  return fmt::format(
      "its address {} is also an address of this host, and it has no other. Set WEFT_IFACES to a network "
      "that the hosts share.",
      remote.addresses.front().text());
}

}  // namespace

TcpLink::TcpLink(SharedState& shared, ProcessId remote)
    : Link(remote, link_limits),
      shared_(shared),
      queue_(shared.connection_thread.queue_for(remote)),
      remote_{remote} {}

Sent TcpLink::try_send(const Header& header, Bytes payload) try {
  if (!is_usable()) [[unlikely]]
    return state_ == State::peer_exited ? Sent::yes : Sent::failed;
  if (awaits_connection()) [[unlikely]]
    return Sent::full;
  const bool may_wait = payload.size() <= most_coalesced && burst_.may_wait(shared_.polls, shared_.clock);
  const SendQueue::Put put = queue_.put(frame_for(Frame::Kind::message, header, payload), payload, may_wait);
  if (!may_wait || put == SendQueue::Put::written) burst_.sent_at_once(shared_.clock);
  return account(put, payload);
} catch (const std::exception&) {
  shared_.context.end_job_for_exception("TCP");
}

Sent TcpLink::try_send_with_next(const Header& header, Bytes payload) try {
  if (state_ != State::connected || has_unsent_) return try_send(header, payload);
  queue_.hold(frame_for(Frame::Kind::message, header, payload), payload);
  return account(SendQueue::Put::queued, payload);
} catch (const std::exception&) {
  shared_.context.end_job_for_exception("TCP");
}

std::byte* TcpLink::reserve(Size) try {
  if (!is_usable()) return state_ == State::peer_exited ? shared_.reserved.get() : nullptr;
  if (awaits_connection()) return nullptr;
  if (!has_unsent_ || queue_.can_take()) return shared_.reserved.get();
  account(SendQueue::Put::refused, {});
  return nullptr;
} catch (const std::exception&) {
  shared_.context.end_job_for_exception("TCP");
}

void TcpLink::commit(const Header& header, Size size) {
  try_send(header, bytes_at(shared_.reserved.get(), size));
}

Sent TcpLink::try_send_zero_copy(const Header& header, Bytes payload, Completion& done) try {
  if (is_usable()) {
    make_busy();
    return account(queue_.put_zero_copy(frame_for(Frame::Kind::zero_copy, header, payload), payload, done),
                   payload);
  }
  if (state_ == State::failed) return Sent::failed;
  completed_.push_back(&done);
  make_busy();
  return Sent::yes;
} catch (const std::exception&) {
  shared_.context.end_job_for_exception("TCP");
}

bool TcpLink::is_usable() {
  if (state_ == State::unused) [[unlikely]]
    start_connecting();
  return state_ == State::connected || state_ == State::connecting;
}

// Where a rank may die alone, a send must not complete while its message waits here for the connection.
bool TcpLink::awaits_connection() {
  if (state_ != State::connecting || !shared_.context.identity().tolerates_faults) return false;
  wants_space_ = true;
  has_space_ = false;
  return true;
}

// The kernel still gives out what has arrived, and then the end of the stream.
bool TcpLink::on_peer_died() {
  is_peer_dead_ = true;
  if (state_ == State::connected)
    ::shutdown(socket_, SHUT_RDWR);
  else if (state_ != State::failed)
    fail_link(ErrorClass::proc_failed, "it has died");
  return state_ == State::connected;
}

Sent TcpLink::account(SendQueue::Put put, Bytes payload) {
  shared_.last_active_poll = shared_.polls;
  has_unsent_ = put != SendQueue::Put::written;
  if (has_unsent_) make_busy();
  if (put == SendQueue::Put::refused) {
    wants_space_ = true;
    has_space_ = false;
    return Sent::full;
  }
  if (put == SendQueue::Put::unwatched) shared_.connection_thread.watch(queue_);
  sent_closing_ = false;
  ++traffic_.messages;
  traffic_.bytes += std::ssize(payload);
  return Sent::yes;
}

void TcpLink::make_busy() {
  if (!is_linked()) shared_.busy.push_back(*this);
}

void TcpLink::set_address(TcpAddress address) {
  address_ = std::move(address);
  remote_.host = address_->host;
}

void TcpLink::start_connecting() {
  assert(address_.has_value());
  const TcpAddress address = *std::exchange(address_, std::nullopt);
  const auto secret = shared_.context.secret_of(peer.job);
  auto paths = paths_between(shared_.address, shared_.interfaces, address);
  if (!secret || paths.empty()) {
    const std::string why = secret ? why_no_path(address) : "the secret of its job is not known here.";
    return fail_link(ErrorClass::other, fmt::format("{}: {}", cannot_connect(shared_.self, remote_), why));
  }
  state_ = State::connecting;
  shared_.connection_thread.connect({remote_, key_from(*secret), std::move(paths)});
}

void TcpLink::on_connect_result(const ConnectionThread::ConnectResult& result) {
  if (state_ == State::failed) return;
  if (result.socket < 0) return fail_link(ErrorClass::other, result.failure);
  state_ = State::connected;
  socket_ = result.socket;
  remote_ = result.peer;
  remote_end_ = os::remote_endpoint(socket_).value_or(os::SocketAddress());
  address_.reset();
  if (wants_space_) make_busy();
  const auto own_end = os::local_endpoint(socket_);
  for (const os::Interface& interface : shared_.interfaces)
    if (own_end && interface.address == own_end->address) traffic_.rail = interface.name;
}

bool TcpLink::flush() {
  burst_.flushed(shared_.clock);
  const SendQueue::State queue = queue_.flush(completed_);
  has_unsent_ = !queue.is_empty;
  has_space_ = queue.has_space;
  return !completed_.empty() || (wants_space_ && has_space_) || failure_;
}

void TcpLink::report(Sink& sink) {
  for (Completion* done : std::exchange(completed_, {})) done->on_transferred(true);
  for (Completion* done : std::exchange(failed_, {})) done->on_transferred(false);
  if (failure_)
    sink.on_failure(*this, *std::exchange(failure_, std::nullopt));
  else if (has_space_ && std::exchange(wants_space_, false))
    sink.on_space(*this);
}

TcpLink::Received TcpLink::receive(Sink& sink) {
  sink_ = &sink;
  const MutableBytes unfilled = reader_.unfilled(*this);
  std::byte* const buffer = shared_.read_buffer.get();
  iovec parts[] = {{unfilled.data(), unfilled.size()}, {buffer, read_after_payload}};
  msghdr scattered{.msg_iov = parts, .msg_iovlen = 2};
  const auto count = unfilled.empty() ? ::recv(socket_, buffer,
                                               reads_little_ ? read_after_payload : SharedState::read_size, 0)
                                      : ::recvmsg(socket_, &scattered, 0);
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return Received::nothing;
  if (count <= 0) {
    end_of_stream(count < 0 ? errno : 0);
    return Received::end;
  }
  const std::size_t in_place = std::min<std::size_t>(count, unfilled.size());
  if (in_place < unfilled.size()) low_water_.note_short_read();
  if (in_place > 0) reader_.filled(in_place, *this);
  if (count - in_place == read_after_payload) reads_little_ = false;
  if (reader_.feed({buffer, count - in_place}, *this)) return Received::something;
  fail_link(
      ErrorClass::other,
      fmt::format("{} got a malformed frame from {} ({}) over TCP. Either that rank has overwritten "
                  "Weft's memory or socket, or the network corrupts data.",
                  name_of(shared_.self, shared_.self), name_of(remote_, shared_.self), remote_end_.text()));
  return Received::end;
}

std::byte* TcpLink::receive_buffer(const Frame& frame) {
  reads_little_ = frame.size >= large_frame;
  if (reads_little_) low_water_.begin_payload(socket_, frame.size);
  return sink_->receive_buffer(*this, frame.header, frame.size);
}

void TcpLink::on_frame(const Frame& frame, Bytes payload) {
  if (frame.kind == Frame::Kind::closing) {
    peer_is_closing_ = true;
    os::set_option(socket_, IPPROTO_TCP, TCP_QUICKACK, 1);  // the peer's close() waits for TCP's ACK
  } else if (frame.kind == Frame::Kind::ack) {
    queue_.on_ack();
    make_busy();
  } else {
    peer_is_closing_ = false;
    if (frame.size >= large_frame) reads_little_ = true;
    if (frame.size >= large_frame) low_water_.end_payload(socket_, frame.kind == Frame::Kind::message);
    if (frame.needs_ack()) send_control(Frame::Kind::ack);
    sink_->on_message(*this, frame.header, payload);
  }
}

void TcpLink::send_control(Frame::Kind kind) {
  if (queue_.put({kind}, {}, false) == SendQueue::Put::unwatched) shared_.connection_thread.watch(queue_);
  has_unsent_ = true;
  make_busy();
}

bool TcpLink::close() {
  if (state_ != State::connecting && state_ != State::connected) return !is_linked();
  if (!std::exchange(sent_closing_, true)) send_control(Frame::Kind::closing);
  return !is_linked() && queue_.is_delivered();
}

void TcpLink::end_of_stream(int error) {
  if (peer_is_closing_ && !is_peer_dead_) {
    // The peer finalized and exited, so sends to it succeed and are dropped.
    state_ = State::peer_exited;
    queue_.abandon(completed_);
    return make_busy();
  }
  if (const int earlier = queue_.error(); earlier != 0 && earlier != EPIPE) error = earlier;
  const std::string lost =
      fmt::format("{} lost its TCP connection to {} ({})", name_of(shared_.self, shared_.self),
                  name_of(remote_, shared_.self), remote_end_.text());
  if (error == 0 || error == ECONNRESET || error == EPIPE)
    return fail_link(ErrorClass::proc_aborted,
                     lost + ": that rank crashed, was killed or exited without MPI_Finalize.");
  fail_link(
      ErrorClass::proc_aborted,
      fmt::format("{}: that host has not answered for {} s ({}). It is down or cut off; if it still "
                  "answers ping, look for unequal MTUs on the path. WEFT_TCP_HOST_TIMEOUT sets the wait.",
                  lost, shared_.context.settings().tcp_host_timeout, errno_text(error)));
}

void TcpLink::fail_link(ErrorClass error_class, std::string why) {
  state_ = State::failed;
  wants_space_ = false;
  failure_.emplace(error_class, std::move(why));
  queue_.abandon(failed_);
  make_busy();
}

}  // namespace weft::tcp
