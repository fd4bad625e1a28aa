#include "comm/port_connection.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>

#include "p2p/endpoint.hpp"

namespace weft {
namespace {

using Length = std::uint64_t;

// A wait for a process outside the job. It names no rank, so the deadlock detector never counts it as stuck.
class ExternalWait final : public Waitable {
  void describe(WaitRecord&) const override {}
};

[[noreturn]] void fail_broken(int error_number) {
  fail(ErrorClass::port, "the other side has gone or has closed its port ({})",
       error_number == 0 ? "end of the connection" : errno_text(error_number));
}

}  // namespace

bool is_ready(int descriptor, int events) {
  pollfd entry{descriptor, static_cast<short>(events), 0};
  return TEMP_FAILURE_RETRY(::poll(&entry, 1, 0)) > 0;
}

void wait_for_input(Endpoint& endpoint, int descriptor, FunctionRef<bool()> done) {
  endpoint.progress.wait_on_descriptor(descriptor, ExternalWait(), done);
}

void PortConnection::send(const PackBuffer& message) {
  unsent_ += PackBuffer().put_text(message.bytes()).bytes();
  flush();
}

void PortConnection::flush() {
  while (!unsent_.empty()) {
    const ssize_t sent = ::send(descriptor(), unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && (errno == EAGAIN || errno == EINTR)) return;
    if (sent < 0) fail_broken(errno);
    unsent_.erase(0, sent);
  }
}

bool PortConnection::fill_to(std::size_t size) {
  while (received_.size() < size) {
    char piece[4 * KiB];
    const ssize_t got =
        ::recv(descriptor(), piece, std::min(sizeof piece, size - received_.size()), MSG_DONTWAIT);
    if (got < 0 && (errno == EAGAIN || errno == EINTR)) return false;
    if (got <= 0) fail_broken(got == 0 ? 0 : errno);
    received_.append(piece, got);
  }
  return true;
}

std::optional<PackBuffer> PortConnection::try_receive(Size longest) {
  flush();
  if (!fill_to(sizeof(Length))) return std::nullopt;
  const auto length = PackBuffer(received_.substr(0, sizeof(Length))).take<Length>();
  if (length > static_cast<Length>(longest))
    fail(ErrorClass::port, "the other side is not a program that runs on Weft");
  if (!fill_to(sizeof(Length) + length) || !unsent_.empty()) return std::nullopt;
  return PackBuffer(std::exchange(received_, {}).substr(sizeof(Length)));
}

std::optional<PackBuffer> PortConnection::receive_before(os::Nanoseconds deadline) {
  const auto is_late = [&] { return endpoint_->scheduler.now() >= deadline; };
  for (;;) {
    if (std::optional<PackBuffer> message = try_receive()) return message;
    if (is_late()) return std::nullopt;
    wait_for_input(*endpoint_, descriptor(), [&] {
      return is_ready(descriptor(), unsent_.empty() ? POLLIN : POLLIN | POLLOUT) || is_late();
    });
  }
}

PackBuffer PortConnection::exchange(const PackBuffer& message) {
  send(message);
  return receive_before(INT64_MAX).value();
}

}  // namespace weft
