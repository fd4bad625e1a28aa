#include "os/ip_address.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <netinet/in.h>

#include <algorithm>
#include <cstring>

namespace weft::os {
namespace {

constexpr int v4_offset = IpAddress::v4_prefix / 8;

IpAddress mapped_address(in_addr v4) {
  IpAddress address;
  address.octets[v4_offset - 2] = address.octets[v4_offset - 1] = 0xff;
  std::memcpy(&address.octets[v4_offset], &v4, sizeof v4);
  return address;
}

}  // namespace

std::optional<IpAddress> IpAddress::parse(std::string_view text) {
  const std::string terminated(text);
  if (in_addr v4{}; ::inet_pton(AF_INET, terminated.c_str(), &v4) == 1) return mapped_address(v4);
  if (IpAddress v6; ::inet_pton(AF_INET6, terminated.c_str(), v6.octets.data()) == 1) return v6;
  return std::nullopt;
}

std::optional<IpAddress> IpAddress::of(const sockaddr* address) {
  if (!address) return std::nullopt;
  if (address->sa_family == AF_INET)
    return mapped_address(reinterpret_cast<const sockaddr_in*>(address)->sin_addr);
  if (address->sa_family != AF_INET6) return std::nullopt;
  IpAddress v6;
  std::memcpy(v6.octets.data(), &reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr, v6.octets.size());
  return v6;
}

IpAddress IpAddress::loopback() { return mapped_address({htonl(INADDR_LOOPBACK)}); }

bool IpAddress::is_v4() const { return shares_prefix(mapped_address({}), v4_prefix); }

bool IpAddress::shares_prefix(const IpAddress& other, int bits) const {
  for (std::size_t i = 0; i < octets.size() && bits > 0; ++i, bits -= 8)
    if ((octets[i] ^ other.octets[i]) >> std::max(0, 8 - bits)) return false;
  return true;
}

std::string IpAddress::text() const {
  char text[INET6_ADDRSTRLEN];
  return is_v4() ? ::inet_ntop(AF_INET, &octets[v4_offset], text, sizeof text)
                 : ::inet_ntop(AF_INET6, octets.data(), text, sizeof text);
}

std::string SocketAddress::text() const {
  return address.is_v4() ? fmt::format("{}:{}", address.text(), port)
                         : fmt::format("[{}]:{}", address.text(), port);
}

}  // namespace weft::os
