#include "bootstrap/door.hpp"

#include <utility>

#include "base/error.hpp"
#include "os/random.hpp"

namespace weft {

bool is_same_secret(std::string_view a, std::string_view b) {
  if (a.size() != b.size()) return false;
  int difference = 0;
  for (std::size_t i = 0; i < a.size(); ++i) difference |= a[i] ^ b[i];
  return difference == 0;
}

Door::Door(std::string secret)
    : secret_(std::move(secret)),
      name_("weft-" + pmi::to_hex(os::random_bytes(8))),
      socket_(os::bind_local(name_)) {
  if (!socket_) fail(ErrorClass::other, "the local socket {} is taken", name_);
}

std::optional<Door::Visitor> Door::admit(os::Wait wait) {
  auto received = os::receive_with_descriptor(socket_.get(), wait);
  if (!received || !received->enclosed) return std::nullopt;
  pmi::Line line(std::move(received->bytes));
  if (!is_same_secret(line.field("secret"), secret_)) return std::nullopt;
  return Visitor{std::move(line), std::move(received->enclosed)};
}

os::Descriptor knock(int door, std::string_view secret, std::string_view fields) {
  auto [ours, theirs] = os::stream_pair();
  if (!os::send_with_descriptor(door, fmt::format("cmd=knock {} secret={}", fields, secret), theirs.get()))
    fail_system("cannot reach the process that holds this node's shared memory");
  return std::move(ours);
}

}  // namespace weft
