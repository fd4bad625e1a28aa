#include "bootstrap/node_listener.hpp"

#include <sys/socket.h>

#include "base/keyed_hash.hpp"
#include "os/random.hpp"

namespace weft {
namespace {

bool is_from_this_user(const os::Descriptor& socket) {
  ucred creator{};
  socklen_t size = sizeof creator;
  return ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &creator, &size) == 0 &&
         creator.uid == ::geteuid();
}

}  // namespace

NodeListener::NodeListener(std::string secret)
    : secret_(std::move(secret)),
      name_("weft-" + pmi::to_hex(os::random_bytes(8))),
      socket_(os::bind_local(name_)) {
  if (!socket_) fail(ErrorClass::other, "the local socket {} is taken", name_);
}

std::optional<NodeListener::Connection> NodeListener::accept(os::Blocking blocking) {
  auto received = os::receive_with_descriptor(socket_.get(), blocking);
  if (!received || !received->enclosed) return std::nullopt;
  pmi::Line line(std::move(received->bytes));
  if (secret_.empty() ? !is_from_this_user(received->enclosed)
                      : !is_same_secret(line.field("secret"), secret_))
    return std::nullopt;
  return Connection{std::move(line), std::move(received->enclosed)};
}

os::Descriptor connect_to_listener(int listener, std::string_view secret, std::string_view fields) {
  auto [ours, theirs] = os::stream_pair();
  if (!os::send_with_descriptor(listener, fmt::format("cmd=connect {} secret={}", fields, secret),
                                theirs.get()))
    fail_system("cannot reach the process that holds this node's shared memory");
  return std::move(ours);
}

}  // namespace weft
