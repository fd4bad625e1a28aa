#include "transport/verbs/address.hpp"

#include <algorithm>
#include <cstring>
#include <tuple>

#include "base/checked.hpp"
#include "base/error.hpp"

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
    coder.value(port.lid);
    coder.value(port.mtu);
    coder.value(port.listening_port);
    coder.list(port.gids, plain);
  });
}

struct RatedPath {
  int affinity;
  Path path;

  // At equal affinity, port 1 pairs with port 1 and port 2 with port 2, as clusters are cabled.
  auto order() const {
    const auto [low, high] = std::minmax(path.local_port, path.remote_port);
    return std::tuple(-affinity, high - low, path.local_port);
  }
};

std::vector<RatedPath> rate_paths(const VerbsAddress& local, const VerbsAddress& remote) {
  std::vector<RatedPath> rated;
  for (std::size_t i = 0; i < local.ports.size(); ++i)
    for (std::size_t j = 0; j < std::min(remote.ports.size(), most_rails); ++j)
      for (const Gid& mine : local.ports[i].gids)
        for (const Gid& theirs : remote.ports[j].gids)
          if (const int score = affinity(mine, theirs)) rated.push_back({score, {i, j, mine, theirs}});
  std::stable_sort(rated.begin(), rated.end(), [](auto& a, auto& b) { return a.order() < b.order(); });
  return rated;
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
  std::vector<Path> paths;
  for (const RatedPath& rated : is_initiator ? rate_paths(local, remote) : rate_paths(remote, local)) {
    Path path = rated.path;
    if (!is_initiator) path = {path.remote_port, path.local_port, path.remote_gid, path.local_gid};
    const auto shares_a_port = [&](const Path& taken) {
      return taken.local_port == path.local_port || taken.remote_port == path.remote_port;
    };
    if (std::none_of(paths.begin(), paths.end(), shares_a_port)) paths.push_back(path);
  }
  return paths;
}

}  // namespace weft::verbs
