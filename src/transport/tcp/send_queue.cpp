#include "transport/tcp/send_queue.hpp"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cassert>
#include <cerrno>

namespace weft::tcp {
namespace {

constexpr std::size_t most_queued = 256 * KiB;
constexpr std::size_t most_zero_copy_sends = 16;
// Up to this size, copying the payload behind its frame is cheaper than a gathering write.
constexpr std::size_t most_joined = 1 * KiB;
// A write of this size costs little beside its bytes, so waiting for more gains nothing.
constexpr std::size_t full_batch = 32 * KiB;
// The connection thread checks an empty queue this many times more, so that a run of bursts wakes it once.
constexpr int most_idle_services = 4;

// TCP_USER_TIMEOUT would be simpler, but it also breaks a connection whose receiver merely does not read.
// That receiver's kernel still answers every probe, which this test allows for.
bool host_is_silent(int socket, os::Nanoseconds limit) {
  tcp_info info{};
  socklen_t length = sizeof info;
  if (::getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &length) != 0) return false;
  const bool is_retransmitting =
      info.tcpi_retransmits > 0 && info.tcpi_last_data_sent < info.tcpi_last_ack_recv;
  return (is_retransmitting || info.tcpi_probes > 2) && info.tcpi_last_ack_recv * os::millisecond >= limit;
}

}  // namespace

SendQueue::Put SendQueue::put(const Frame& frame, Bytes payload, bool may_wait) {
  const std::lock_guard lock(mutex_);
  if (!has_space() && frame.kind == Frame::Kind::message) return Put::refused;
  append(bytes_of(frame));
  if (!may_wait && payload.size() > most_joined && zero_copy_sends_.empty() && can_write()) {
    const std::size_t of_payload = write(queued(), payload);
    drop_written();
    append(payload.subspan(of_payload));
    return finish_put();
  }
  append(payload);
  if (!may_wait || (queued() >= full_batch && !blocked_)) write_out();
  return finish_put();
}

void SendQueue::hold(const Frame& frame, Bytes payload) {
  const std::lock_guard lock(mutex_);
  append(bytes_of(frame));
  append(payload);
}

SendQueue::Put SendQueue::put_zero_copy(const Frame& frame, Bytes payload, Completion& done) {
  const std::lock_guard lock(mutex_);
  if (!has_space()) return Put::refused;
  append(bytes_of(frame));
  std::size_t preceding = queued();
  for (const ZeroCopySend& send : zero_copy_sends_) preceding -= send.preceding;
  zero_copy_sends_.push_back({preceding, payload, &done, frame.needs_ack()});
  write_out();
  return finish_put();
}

void SendQueue::on_ack() {
  const std::lock_guard lock(mutex_);
  if (awaiting_ack_.empty()) return;
  completed_.push_back(awaiting_ack_.front());
  awaiting_ack_.erase(awaiting_ack_.begin());
}

bool SendQueue::can_take() {
  const std::lock_guard lock(mutex_);
  return has_space();
}

SendQueue::State SendQueue::flush(std::vector<Completion*>& completed) {
  const std::lock_guard lock(mutex_);
  flushed_ = true;
  write_out();
  completed.insert(completed.end(), completed_.begin(), completed_.end());
  completed_.clear();
  return {is_empty(), has_space()};
}

bool SendQueue::is_delivered() {
  const std::lock_guard lock(mutex_);
  int unacknowledged = 0;
  return socket_ && is_empty() && ::ioctl(socket_.get(), SIOCOUTQ, &unacknowledged) == 0 &&
         unacknowledged == 0;
}

void SendQueue::abandon(std::vector<Completion*>& unsent) {
  const std::lock_guard lock(mutex_);
  for (Completion* done : std::exchange(awaiting_ack_, {})) unsent.push_back(done);
  for (const ZeroCopySend& send : zero_copy_sends_) unsent.push_back(send.done);
  zero_copy_sends_.clear();
  release_pipe();
  bytes_ = std::vector<std::byte>();
  written_ = 0;
  abandoned_ = true;
  if (socket_) ::shutdown(socket_.get(), SHUT_RDWR);
}

int SendQueue::error() {
  const std::lock_guard lock(mutex_);
  return error_;
}

void SendQueue::attach(os::Descriptor connection) {
  const std::lock_guard lock(mutex_);
  socket_ = std::move(connection);
  is_watched_ = true;
  write_out();
}

SendQueue::Serviced SendQueue::service() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return {Next::again};
  if (is_empty() || !can_write()) {
    if (++idle_services_ < most_idle_services) return {Next::again};
    if (is_empty() && bytes_.capacity() > 4 * KiB) bytes_ = std::vector<std::byte>();
    is_watched_ = false;
    return {Next::done};
  }
  const bool was_blocked = blocked_;
  // A rank that is polling feeds the socket faster than a second thread on its core would.
  if (std::exchange(flushed_, false) && was_blocked) return {Next::again};
  write_out();
  return {blocked_ && can_write() ? Next::when_writable : Next::again, was_blocked};
}

void SendQueue::check_host(os::Nanoseconds limit) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return;
  if (abandoned_) socket_ = {};
  if (!can_write()) return;
  // Twice in a row, since one check may fall between a packet and its answer.
  const bool was_suspect = std::exchange(suspect_, host_is_silent(socket_.get(), limit));
  if (!was_suspect || !suspect_) return;
  error_ = ETIMEDOUT;
  ::shutdown(socket_.get(), SHUT_RDWR);  // TcpLink::receive reports it
}

bool SendQueue::has_space() const {
  return queued() < most_queued && zero_copy_sends_.size() < most_zero_copy_sends;
}

SendQueue::Put SendQueue::finish_put() {
  if (is_empty()) return Put::written;
  idle_services_ = 0;
  return !socket_ || std::exchange(is_watched_, true) ? Put::queued : Put::unwatched;
}

void SendQueue::write_out() {
  assert(written_ <= bytes_.size());
  for (blocked_ = false; !is_empty() && can_write() && !blocked_;) {
    if (zero_copy_sends_.empty())
      write(queued(), {});
    else
      write_zero_copy(zero_copy_sends_.front());
  }
  drop_written();
}

void SendQueue::drop_written() {
  if (written_ >= queued()) bytes_.erase(bytes_.begin(), bytes_.begin() + std::exchange(written_, 0));
}

void SendQueue::write_zero_copy(ZeroCopySend& send) {
  if (send.preceding > 0 && send.needs_ack && !has_pipe_) has_pipe_ = pipe_.claim();
  if (send.preceding > 0 || !has_pipe_) {
    const std::size_t end = written_ + send.preceding;
    send.rest =
        send.rest.subspan(has_pipe_ ? write(send.preceding, {}, MSG_MORE) : write(send.preceding, send.rest));
    send.preceding = end - written_;
  } else if (const auto count = pipe_.send(socket_.get(), send.rest); !count) {
    release_pipe();
  } else if (*count > 0) {
    send.rest = send.rest.subspan(*count);
  } else {
    blocked_ = true;
    note_error();
  }
  if (send.preceding > 0 || !send.rest.empty()) return;
  release_pipe();
  (send.needs_ack ? awaiting_ack_ : completed_).push_back(send.done);
  zero_copy_sends_.erase(zero_copy_sends_.begin());
}

// Writes the next `own` queued bytes and then `payload`. Returns how much of the payload the socket has
// taken.
std::size_t SendQueue::write(std::size_t own, Bytes payload, int flags) {
  iovec parts[] = {{bytes_.data() + written_, own}, {const_cast<std::byte*>(payload.data()), payload.size()}};
  const msghdr gathered{.msg_iov = parts, .msg_iovlen = 2};
  const auto result = payload.empty() ? ::send(socket_.get(), parts[0].iov_base, own, MSG_NOSIGNAL | flags)
                                      : ::sendmsg(socket_.get(), &gathered, MSG_NOSIGNAL);
  if (result < 0) note_error();
  const std::size_t count = std::max<Size>(result, 0);
  blocked_ = result < 0 || count < own + payload.size();
  written_ += std::min(count, own);
  return count - std::min(count, own);
}

void SendQueue::note_error() {
  if (errno == EAGAIN || errno == EINTR || errno == ENOBUFS || errno == ENOMEM) return;
  error_ = errno;
  ::shutdown(socket_.get(), SHUT_RDWR);  // TcpLink::receive reports it, after all that has arrived
}

void SendQueue::release_pipe() {
  if (std::exchange(has_pipe_, false)) pipe_.release();
}

}  // namespace weft::tcp
