#include "os/local_socket.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "base/error.hpp"
#include "base/types.hpp"

namespace weft::os {
namespace {

struct AbstractAddress {
  sockaddr_un address{.sun_family = AF_UNIX};
  socklen_t length = sizeof address;

  AbstractAddress() = default;
  explicit AbstractAddress(std::string_view name)
      : length(static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 +
                                      name.copy(address.sun_path + 1, sizeof address.sun_path - 1))) {}
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&address); }
};

// The header of a message with space for one descriptor.
struct MessageHeader : NonMovable {
  iovec data;
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))]{};
  msghdr header{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = CMSG_LEN(sizeof(int))};

  MessageHeader(const char* bytes, std::size_t size) : data{const_cast<char*>(bytes), size} {}

  void enclose(int descriptor) {
    cmsghdr& rights = *reinterpret_cast<cmsghdr*>(control);
    rights.cmsg_len = CMSG_LEN(sizeof descriptor);
    rights.cmsg_level = SOL_SOCKET;
    rights.cmsg_type = SCM_RIGHTS;
    std::memcpy(control + CMSG_LEN(0), &descriptor, sizeof descriptor);
    if (descriptor < 0) header.msg_controllen = 0;
  }

  Descriptor enclosed() {
    int descriptor = -1;
    if (const cmsghdr* rights = CMSG_FIRSTHDR(&header); rights && rights->cmsg_type == SCM_RIGHTS)
      std::memcpy(&descriptor, control + CMSG_LEN(0), sizeof descriptor);
    return Descriptor(descriptor);
  }
};

Descriptor local_datagram_socket() {
  Descriptor socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!socket) fail_system("cannot open a local socket");
  return socket;
}

}  // namespace

std::pair<Descriptor, Descriptor> stream_pair() {
  int ends[2];
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
    fail_system("cannot open a pair of sockets");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

Descriptor bind_local(std::string_view name) {
  Descriptor socket = local_datagram_socket();
  AbstractAddress address(name);
  if (::bind(socket.get(), address.get(), address.length) == 0) return socket;
  if (errno != EADDRINUSE) fail_system("cannot name a local socket");
  return {};
}

Descriptor connect_local(std::string_view name) {
  Descriptor socket = local_datagram_socket();
  AbstractAddress address(name);
  if (::connect(socket.get(), address.get(), address.length) != 0) return {};
  return socket;
}

bool is_connected_to_local(int socket, std::string_view name) {
  AbstractAddress wanted(name), found;
  return ::getpeername(socket, found.get(), &found.length) == 0 && found.length == wanted.length &&
         std::memcmp(found.get(), wanted.get(), wanted.length) == 0;
}

bool send_with_descriptor(int socket, std::string_view bytes, int enclosed) {
  while (!bytes.empty()) {
    MessageHeader message(bytes.data(), bytes.size());
    message.enclose(enclosed);
    const ssize_t sent = TEMP_FAILURE_RETRY(::sendmsg(socket, &message.header, MSG_NOSIGNAL));
    if (sent < 0) return false;
    bytes.remove_prefix(sent);
    enclosed = -1;
  }
  return true;
}

std::optional<Received> receive_with_descriptor(int socket, Blocking blocking) {
  std::array<char, 4 * KiB> bytes;
  for (;;) {
    MessageHeader message(bytes.data(), bytes.size());
    const ssize_t got =
        ::recvmsg(socket, &message.header, MSG_CMSG_CLOEXEC | (blocking == Blocking::no ? MSG_DONTWAIT : 0));
    if (got >= 0) return Received{std::string(bytes.data(), got), message.enclosed()};
    if (errno != EAGAIN && errno != EINTR) return Received{};
    if (blocking == Blocking::no) return std::nullopt;
    pollfd readable{socket, POLLIN, 0};  // an inherited socket may be non-blocking
    ::poll(&readable, 1, -1);
  }
}

}  // namespace weft::os
