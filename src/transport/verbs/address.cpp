#include "transport/verbs/address.hpp"

#include <algorithm>
#include <cstring>
#include <tuple>

#include "base/checked.hpp"

namespace weft::verbs {
namespace {

struct AddressWriter {
  std::string bytes;

  template <class T>
  void value(const T& item) {
    bytes.append(reinterpret_cast<const char*>(&item), sizeof item);
  }
  template <class Items, class Each>
  void list(const Items& items, const Each& each) {
    value(narrow<std::uint16_t>(items.size()));
    for (const auto& item : items) each(item);
  }
};

struct AddressReader {
  std::string_view bytes;

  void expect(std::size_t size) const {
    if (size > bytes.size())
      fail(ErrorClass::other, "a peer's RDMA address is cut short: do all nodes run the same Weft?");
  }
  template <class T>
  void value(T& item) {
    expect(sizeof item);
    std::memcpy(&item, bytes.data(), sizeof item);
    bytes.remove_prefix(sizeof item);
  }
  template <class Items, class Each>
  void list(Items& items, const Each& each) {
    std::uint16_t count = 0;
    value(count);
    expect(count);
    items.resize(count);
    for (auto& item : items) each(item);
  }
};

// Describes the encoding once, for both AddressWriter and AddressReader.
template <class Coder, class AnyAddress>
void code_address(Coder& coder, AnyAddress& address) {
  const auto plain = [&](auto& item) { coder.value(item); };
  coder.list(address.host, plain);
  coder.list(address.tcp, plain);
  coder.value(address.frame_size);
  coder.list(address.ports, [&](auto& port) {
    coder.list(port.name, plain);
    coder.value(port.technology);
    coder.value(port.needs_global_route);
    coder.value(port.is_spare);
    coder.value(port.lid);
    coder.value(port.subnet_manager);
    coder.value(port.megabits);
    coder.value(port.mtu);
    coder.value(port.listening_port);
    coder.list(port.gids, plain);
    coder.list(port.partition_keys, plain);
  });
}

// Packets pass between two members of a partition unless both are limited members. False if none would pass.
bool choose_partition(const PortAddress& local, const PortAddress& remote, Path& path) {
  constexpr std::uint16_t full_member = 0x8000, number = 0x7fff;
  int most_full = 0;
  for (std::size_t i = 0; i < local.partition_keys.size(); ++i)
    for (std::size_t j = 0; j < remote.partition_keys.size(); ++j) {
      const std::uint16_t mine = local.partition_keys[i], theirs = remote.partition_keys[j];
      const int full = (mine >= full_member) + (theirs >= full_member);
      if ((mine & number) == 0 || (mine & number) != (theirs & number) || full <= most_full) continue;
      most_full = full;
      path.local_partition = static_cast<std::uint16_t>(i);
      path.remote_partition = static_cast<std::uint16_t>(j);
    }
  return most_full > 0 || local.partition_keys.empty() || remote.partition_keys.empty();
}

// In each member, less is better.
struct RatedPath {
  std::tuple<Size, int, bool> quality;  // speed, affinity, and whether the subnet managers differ
  int spare_ports;
  std::pair<bool, std::size_t> offset;  // port 1 pairs with port 1 and 2 with 2, as clusters are cabled
  Path path;
};

std::vector<RatedPath> rate_paths(const VerbsAddress& local, const VerbsAddress& remote) {
  std::vector<RatedPath> rated;
  for (std::size_t i = 0; i < std::min(local.ports.size(), most_rails); ++i)
    for (std::size_t j = 0; j < std::min(remote.ports.size(), most_rails); ++j) {
      const PortAddress &mine = local.ports[i], &theirs = remote.ports[j];
      Path path{i, j};
      int best = 0;
      for (const Gid& from : mine.gids)
        for (const Gid& to : theirs.gids)
          if (const int score = affinity(from, to); score > best)
            std::tie(best, path.local_gid, path.remote_gid) = std::tie(score, from, to);
      if (best == 0 || !choose_partition(mine, theirs, path)) continue;
      const Size megabits = std::min(mine.megabits, theirs.megabits);
      rated.push_back({{-megabits, -best, mine.subnet_manager != theirs.subnet_manager},
                       mine.is_spare + theirs.is_spare,
                       {mine.name != theirs.name, std::max(i, j) - std::min(i, j)},
                       path});
    }
  std::ranges::stable_sort(rated, {}, [](const RatedPath& one) { return std::tie(one.quality, one.offset); });
  return rated;
}

// Drops each path that shares a port with an earlier one that is kept.
std::vector<RatedPath> pair_off(const std::vector<RatedPath>& rated) {
  std::vector<RatedPath> kept;
  for (const RatedPath& next : rated) {
    const auto shares_a_port = [&](const RatedPath& taken) {
      return taken.path.local_port == next.path.local_port || taken.path.remote_port == next.path.remote_port;
    };
    if (std::ranges::none_of(kept, shares_a_port)) kept.push_back(next);
  }
  return kept;
}

std::vector<Path> find_paths_of_initiator(const VerbsAddress& local, const VerbsAddress& remote) {
  const auto merit = [](const RatedPath& one) { return std::pair(one.quality, one.spare_ports); };
  std::vector<RatedPath> rated = rate_paths(local, remote), spares = pair_off(rated);
  if (rated.empty()) return {};
  const auto best = merit(std::ranges::min(rated, {}, merit));
  std::erase_if(rated, [&](const RatedPath& one) { return merit(one) != best; });
  std::vector<Path> paths;
  for (const RatedPath& one : pair_off(rated)) paths.push_back(one.path);

  std::ranges::stable_sort(spares, {}, merit);
  for (RatedPath& spare : spares) {
    spare.path.is_spare = true;
    const auto is_same = [&](const Path& path) {
      return path.local_port == spare.path.local_port && path.remote_port == spare.path.remote_port;
    };
    if (std::ranges::none_of(paths, is_same)) paths.push_back(spare.path);
  }
  return paths;
}

}  // namespace

std::string VerbsAddress::encode() const {
  AddressWriter writer;
  code_address(writer, *this);
  return writer.bytes;
}

VerbsAddress VerbsAddress::decode(std::string_view bytes) {
  AddressReader reader{bytes};
  VerbsAddress address;
  code_address(reader, address);
  return address;
}

int affinity(const Gid& a, const Gid& b) {
  if (a.kind != b.kind || a.value.is_v4() != b.value.is_v4()) return 0;
  if (a.is_link_local() != b.is_link_local()) return 0;
  const bool same_subnet = a.value.shares_prefix(b.value, std::min<int>({a.prefix, b.prefix, 128}));
  if (a.kind == Gid::Kind::infiniband) return same_subnet ? 9 : 0;
  if (a.is_link_local()) return a.kind == Gid::Kind::roce_v1 ? 1 : 2;
  if (a.kind == Gid::Kind::roce_v1) return same_subnet ? 5 : 0;
  return (same_subnet ? 6 : 3) + (a.value.is_v4() ? 1 : 0);
}

std::vector<Path> find_paths(const VerbsAddress& local, const VerbsAddress& remote, bool is_initiator) {
  if (is_initiator) return find_paths_of_initiator(local, remote);
  std::vector<Path> paths = find_paths_of_initiator(remote, local);
  for (Path& path : paths) {
    std::swap(path.local_port, path.remote_port);
    std::swap(path.local_gid, path.remote_gid);
    std::swap(path.local_partition, path.remote_partition);
  }
  return paths;
}

}  // namespace weft::verbs
