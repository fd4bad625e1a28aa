// The address that a process publishes for RDMA, and the pairing of its ports with a peer's.
#pragma once

#include <vector>

#include "base/types.hpp"
#include "os/ip_address.hpp"

namespace weft::verbs {

// A RemoteKey holds the keys of this many ports.
inline constexpr std::size_t most_rails = 8;

enum class Technology : std::uint8_t { infiniband, roce, iwarp };

struct Gid {
  enum class Kind : std::uint8_t { infiniband, roce_v1, roce_v2, iwarp };

  os::IpAddress value;  // an IP address in RoCE v2 and iWARP
  Kind kind = Kind::infiniband;
  std::uint8_t index = 0;
  std::uint8_t prefix = 64;  // how many leading bits name the subnet

  bool is_link_local() const { return value.octets[0] == 0xfe && value.octets[1] == 0x80; }
};

struct PortAddress {
  std::string name;
  Technology technology = Technology::infiniband;
  bool needs_global_route = false;
  bool is_spare = false;  // not one of the process's own ports
  std::uint16_t lid = 0;
  std::uint16_t subnet_manager = 0;  // its LID
  std::uint32_t megabits = 0;        // per second
  std::uint16_t mtu = 0;             // bytes
  std::uint16_t listening_port = 0;  // only for iWARP
  std::vector<Gid> gids;
  std::vector<std::uint16_t> partition_keys;  // the start of InfiniBand's P_Key table
};

struct VerbsAddress {
  std::string host;
  std::string tcp;
  std::uint32_t frame_size = 0;  // the size of the process's receive buffers
  std::vector<PortAddress> ports;

  std::string encode() const;
  // Throws if `bytes` is cut short.
  static VerbsAddress decode(std::string_view bytes);
};

struct Path {
  std::size_t local_port = 0, remote_port = 0;
  Gid local_gid, remote_gid;
  std::uint16_t local_partition = 0, remote_partition = 0;  // indexes into the P_Key tables
  bool is_spare = false;                                    // for use when all paths before it have failed
};

// Rates the path between two GIDs: higher is better, and 0 means that they cannot reach each other.
int affinity(const Gid& a, const Gid& b);

// The paths to use, and then the spare ones from the fastest down. The former are the fastest and most direct
// ones with the fewest spare ports, and no two share a port. If exactly one of the two processes passes
// `is_initiator`, both get the same paths in the same order.
std::vector<Path> find_paths(const VerbsAddress& local, const VerbsAddress& remote, bool is_initiator);

}  // namespace weft::verbs
