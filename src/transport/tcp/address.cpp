#include "transport/tcp/address.hpp"

#include <sys/stat.h>

#include <cerrno>

#include "base/error.hpp"
#include "base/keyed_hash.hpp"
#include "base/text.hpp"
#include "os/files.hpp"
#include "os/socket.hpp"

namespace weft::tcp {

std::string TcpAddress::encode() const {
  std::string text = fmt::format("{};{};{}", port, stack, host.empty() ? "?" : host);
  for (const os::IpAddress& ip : addresses) text += ";" + ip.text();
  return text;
}

std::optional<TcpAddress> TcpAddress::decode(std::string_view text) {
  constexpr std::size_t fixed = 3;
  const auto fields = split(text, ';');
  if (fields.size() < fixed || fields.size() > fixed + os::Listener::most_addresses) return std::nullopt;
  const auto port = parse_integer(fields[0]);
  if (!port || *port < 1 || *port > 65535) return std::nullopt;
  TcpAddress address{static_cast<std::uint16_t>(*port), std::string(fields[1]), std::string(fields[2])};
  for (const std::string_view field : std::span(fields).subspan(fixed)) {
    const auto ip = os::IpAddress::parse(field);
    if (!ip) return std::nullopt;
    address.addresses.push_back(*ip);
  }
  return address;
}

std::string network_stack() {
  struct stat space {};
  ::stat("/proc/self/ns/net", &space);
  const auto boot = os::read_file("/proc/sys/kernel/random/boot_id");
  // Going on without it would make the other ranks of this host look remote.
  if (!boot && (errno == EMFILE || errno == ENFILE || errno == ENOMEM))
    fail_system("cannot read the boot id");
  return fmt::format("{:x}", keyed_hash(key_from(boot.value_or("")), bytes_of(space.st_ino)));
}

std::vector<os::SocketAddress> paths_between(const TcpAddress& own, std::span<const os::Interface> interfaces,
                                             const TcpAddress& remote) {
  std::vector<os::SocketAddress> paths;
  for (const os::IpAddress& ip : os::addresses_to_try(remote.addresses, interfaces))
    paths.push_back({ip, remote.port});
  // The loopback comes last: virtual machines restored from one snapshot share a boot id, but no loopback.
  if (remote.stack == own.stack) paths.push_back({os::IpAddress::loopback(), remote.port});
  return paths;
}

}  // namespace weft::tcp
