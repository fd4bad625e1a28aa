#include "os/interfaces.hpp"

#include <fnmatch.h>
#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <bit>
#include <map>
#include <memory>

#include "base/error.hpp"
#include "base/text.hpp"
#include "os/files.hpp"

namespace weft::os {
namespace {

int prefix_of(const IpAddress& mask, bool is_v4) {
  int bits = is_v4 ? IpAddress::v4_prefix : 0;
  for (std::size_t i = bits / 8; i < mask.octets.size(); ++i) bits += std::popcount(mask.octets[i]);
  return bits;
}

// In Mbit/s; 0 where the driver does not say.
Size speed_of(const std::string& name) {
  const std::string text = read_file(fmt::format("/sys/class/net/{}/speed", name)).value_or("");
  return std::max<Size>(0, parse_integer(trim(text)).value_or(0));
}

std::vector<Interface> all_interfaces() {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) fail_system("cannot list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, ::freeifaddrs);
  const IpAddress link_local{{0xfe, 0x80}};
  std::multimap<std::pair<Size, bool>, Interface> by_preference;  // fastest first, then IPv4 first
  for (const ifaddrs* entry = first; entry; entry = entry->ifa_next) {
    const auto address = IpAddress::of(entry->ifa_addr);
    const auto mask = IpAddress::of(entry->ifa_netmask);
    if (!address || !mask || !(entry->ifa_flags & IFF_UP) || address->shares_prefix(link_local, 10)) continue;
    // A routed address may be put on the loopback device, and other hosts can reach that.
    const bool is_loopback = address->shares_prefix(IpAddress::loopback(), IpAddress::v4_prefix + 8) ||
                             address == IpAddress::parse("::1");
    by_preference.insert({{-speed_of(entry->ifa_name), !address->is_v4()},
                          {entry->ifa_name, *address, prefix_of(*mask, address->is_v4()), is_loopback}});
  }
  std::vector<Interface> all;
  for (auto& entry : by_preference) all.push_back(std::move(entry.second));
  return all;
}

bool selects(const std::string& item, const Interface& interface) {
  const std::size_t slash = item.find('/');
  const auto subnet = IpAddress::parse(item.substr(0, slash));
  if (slash == std::string::npos)
    return subnet ? *subnet == interface.address : ::fnmatch(item.c_str(), interface.name.c_str(), 0) == 0;
  const int implied = subnet && subnet->is_v4() ? IpAddress::v4_prefix : 0;
  const auto bits = parse_integer(item.substr(slash + 1));
  if (!subnet || !bits || *bits < 0 || *bits > 128 - implied)
    fail(ErrorClass::other, "WEFT_IFACES has '{}', which is not a subnet such as 10.1.0.0/16 or fd00::/64",
         item);
  return subnet->is_v4() == interface.address.is_v4() &&
         subnet->shares_prefix(interface.address, implied + static_cast<int>(*bits));
}

bool has_address(std::span<const Interface> interfaces, const IpAddress& address) {
  return std::ranges::count(interfaces, address, &Interface::address) > 0;
}

[[noreturn]] void fail_to_select(std::span<const std::string> wanted, std::span<const Interface> all) {
  std::string asked, present;
  for (const std::string& item : wanted) asked += (asked.empty() ? "" : ",") + item;
  for (const Interface& interface : all)
    present +=
        fmt::format("{}{} ({})", present.empty() ? "" : ", ", interface.name, interface.address.text());
  fail(ErrorClass::other, "WEFT_IFACES is '{}', but no such interface is up on this host, which has {}",
       asked, present.empty() ? "none" : present);
}

}  // namespace

std::vector<Interface> list_interfaces(std::span<const std::string> wanted) {
  std::vector<Interface> all = all_interfaces();
  if (wanted.empty()) return all;
  std::vector<Interface> chosen;
  for (const std::string& item : wanted)
    for (const Interface& interface : all)
      if (selects(item, interface) && !has_address(chosen, interface.address)) chosen.push_back(interface);
  if (chosen.empty()) fail_to_select(wanted, all);
  return chosen;
}

std::vector<IpAddress> addresses_to_try(std::span<const IpAddress> remote, std::span<const Interface> own) {
  std::vector<IpAddress> found(remote.begin(), remote.end());
  std::erase_if(found, [&](const IpAddress& address) { return has_address(own, address); });
  std::stable_partition(found.begin(), found.end(), [&](const IpAddress& address) {
    return std::ranges::any_of(own, [&](const Interface& interface) {
      return interface.address.shares_prefix(address, interface.prefix);
    });
  });
  return found;
}

}  // namespace weft::os
