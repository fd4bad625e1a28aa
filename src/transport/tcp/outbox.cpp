#include "transport/tcp/outbox.hpp"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

namespace weft::tcp {
namespace {

constexpr std::size_t most_queued = 256 * KiB;
constexpr std::size_t most_loans = 16;
// Up to here, a copy is cheaper than a write that gathers.
constexpr std::size_t most_joined = 1 * KiB;
// A write of this size costs little beside its bytes, so waiting for more gains nothing.
constexpr std::size_t full_batch = 32 * KiB;
// The courier stays for a few rounds, so that a run of bursts wakes it only once.
constexpr int most_idle_visits = 4;

// TCP_USER_TIMEOUT would be simpler, but it also breaks a connection whose receiver merely does not read.
// Such a receiver's kernel still answers every probe.
bool host_is_silent(int socket, os::Nanoseconds limit) {
  tcp_info info{};
  socklen_t length = sizeof info;
  if (::getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &length) != 0) return false;
  const bool resent_in_vain = info.tcpi_retransmits > 0 && info.tcpi_last_data_sent < info.tcpi_last_ack_recv;
  return (resent_in_vain || info.tcpi_probes > 2) && info.tcpi_last_ack_recv * os::millisecond >= limit;
}

}  // namespace

Outbox::Put Outbox::put(const Frame& frame, Bytes payload, bool may_wait) {
  const std::lock_guard lock(mutex_);
  if (!has_room() && frame.kind == Frame::Kind::message) return Put::refused;
  if (!may_wait && payload.size() > most_joined && is_empty() && can_write()) {
    const std::size_t count = write(bytes_of(frame), payload);
    const std::size_t of_frame = std::min(count, sizeof frame);
    append(bytes_of(frame).subspan(of_frame));
    append(payload.subspan(count - of_frame));
    return settle();
  }
  append(bytes_of(frame));
  append(payload);
  if (!may_wait || (queued() >= full_batch && !blocked_)) write_out();
  return settle();
}

Outbox::Put Outbox::lend(const Frame& frame, Bytes payload, Completion& done) {
  const std::lock_guard lock(mutex_);
  if (!has_room()) return Put::refused;
  append(bytes_of(frame));
  std::size_t after = queued();
  for (const Loan& loan : loans_) after -= loan.after;
  loans_.push_back({after, payload, &done, frame.needs_receipt()});
  write_out();
  return settle();
}

void Outbox::on_receipt() {
  const std::lock_guard lock(mutex_);
  if (awaiting_receipt_.empty()) return;
  returned_.push_back(awaiting_receipt_.front());
  awaiting_receipt_.erase(awaiting_receipt_.begin());
}

bool Outbox::can_take() {
  const std::lock_guard lock(mutex_);
  return has_room();
}

Outbox::State Outbox::flush(std::vector<Completion*>& returned) {
  const std::lock_guard lock(mutex_);
  flushed_ = true;
  write_out();
  returned.insert(returned.end(), returned_.begin(), returned_.end());
  returned_.clear();
  return {is_empty(), has_room()};
}

bool Outbox::is_delivered() {
  const std::lock_guard lock(mutex_);
  int unacknowledged = 0;
  return socket_ && is_empty() && ::ioctl(socket_.get(), SIOCOUTQ, &unacknowledged) == 0 &&
         unacknowledged == 0;
}

void Outbox::abandon(std::vector<Completion*>& unsent) {
  const std::lock_guard lock(mutex_);
  for (Completion* done : std::exchange(awaiting_receipt_, {})) unsent.push_back(done);
  for (const Loan& loan : loans_) unsent.push_back(loan.done);
  loans_.clear();
  release_pipe();
  bytes_ = std::vector<std::byte>();
  written_ = 0;
  abandoned_ = true;
  if (socket_) ::shutdown(socket_.get(), SHUT_RDWR);
}

int Outbox::error() {
  const std::lock_guard lock(mutex_);
  return error_;
}

void Outbox::attach(os::Descriptor connection) {
  const std::lock_guard lock(mutex_);
  socket_ = std::move(connection);
  attended_ = true;
  write_out();
}

Outbox::Visit Outbox::visit() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return {Errand::come_back};
  if (is_empty() || !can_write()) {
    if (++idle_visits_ < most_idle_visits) return {Errand::come_back};
    if (is_empty() && bytes_.capacity() > 4 * KiB) bytes_ = std::vector<std::byte>();
    attended_ = false;
    return {Errand::done};
  }
  const bool was_blocked = blocked_;
  // A process that is polling feeds the socket faster than a second thread on its core would.
  if (std::exchange(flushed_, false) && was_blocked) return {Errand::come_back};
  write_out();
  return {blocked_ && can_write() ? Errand::await_room : Errand::come_back, was_blocked};
}

void Outbox::check_host(os::Nanoseconds limit) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return;
  if (abandoned_) socket_ = {};
  if (!can_write()) return;
  // Twice in a row, since one check may fall between a packet and its answer.
  const bool was_suspect = std::exchange(suspect_, host_is_silent(socket_.get(), limit));
  if (!was_suspect || !suspect_) return;
  error_ = ETIMEDOUT;
  ::shutdown(socket_.get(), SHUT_RDWR);  // the receiving half reports it
}

bool Outbox::has_room() const { return queued() < most_queued && loans_.size() < most_loans; }

Outbox::Put Outbox::settle() {
  if (is_empty()) return Put::written;
  idle_visits_ = 0;
  return !socket_ || std::exchange(attended_, true) ? Put::queued : Put::unattended;
}

void Outbox::write_out() {
  for (blocked_ = false; !is_empty() && can_write() && !blocked_;) {
    if (loans_.empty())
      written_ += write(Bytes(bytes_).subspan(written_), {});
    else
      write_loan(loans_.front());
  }
  if (written_ >= queued()) bytes_.erase(bytes_.begin(), bytes_.begin() + std::exchange(written_, 0));
}

void Outbox::write_loan(Loan& loan) {
  if (loan.after > 0 && loan.needs_receipt && !has_pipe_) has_pipe_ = pipe_.claim();
  if (loan.after > 0 || !has_pipe_) {
    const std::size_t count =
        write(Bytes(bytes_).subspan(written_, loan.after), has_pipe_ ? Bytes() : loan.rest);
    const std::size_t of_own = std::min(count, loan.after);
    written_ += of_own;
    loan.after -= of_own;
    loan.rest = loan.rest.subspan(count - of_own);
  } else if (const auto count = pipe_.send(socket_.get(), loan.rest); !count) {
    release_pipe();
  } else if (*count > 0) {
    loan.rest = loan.rest.subspan(*count);
  } else {
    blocked_ = true;
    note_error();
  }
  if (loan.after > 0 || !loan.rest.empty()) return;
  release_pipe();
  (loan.needs_receipt ? awaiting_receipt_ : returned_).push_back(loan.done);
  loans_.erase(loans_.begin());
}

std::size_t Outbox::write(Bytes first, Bytes second) {
  iovec parts[] = {{const_cast<std::byte*>(first.data()), first.size()},
                   {const_cast<std::byte*>(second.data()), second.size()}};
  const msghdr gathered{.msg_iov = parts, .msg_iovlen = 2};
  const auto count = second.empty() ? ::send(socket_.get(), first.data(), first.size(), MSG_NOSIGNAL)
                                    : ::sendmsg(socket_.get(), &gathered, MSG_NOSIGNAL);
  blocked_ = count != std::ssize(first) + std::ssize(second);
  if (count < 0) note_error();
  return std::max<Size>(count, 0);
}

void Outbox::note_error() {
  if (errno == EAGAIN || errno == EINTR || errno == ENOBUFS || errno == ENOMEM) return;
  error_ = errno;
  ::shutdown(socket_.get(), SHUT_RDWR);  // the receiving half reports it, after all that has arrived
}

void Outbox::release_pipe() {
  if (std::exchange(has_pipe_, false)) pipe_.release();
}

}  // namespace weft::tcp
