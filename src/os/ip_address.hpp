// IPv4 and IPv6 addresses, as values.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

struct sockaddr;

namespace weft::os {

// IPv4 is held in its mapped form, ::ffff:a.b.c.d, and prefixes count all 128 bits.
struct IpAddress {
  static constexpr int v4_prefix = 96;

  std::array<std::uint8_t, 16> octets{};

  // Numeric only; no name is resolved.
  static std::optional<IpAddress> parse(std::string_view text);
  static std::optional<IpAddress> of(const sockaddr* address);
  static IpAddress loopback();

  bool is_v4() const;
  bool shares_prefix(const IpAddress& other, int bits) const;
  std::string text() const;
  bool operator==(const IpAddress&) const = default;
};

struct SocketAddress {
  IpAddress address;
  std::uint16_t port = 0;

  // 10.0.0.1:80 or [fd00::1]:80
  std::string text() const;
};

}  // namespace weft::os
