// Describes this host's RDMA ports for `weft info` and `weft doctor`.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/settings.hpp"

namespace weft {

// One port of one adapter, as `weft info` shows it.
struct VerbsPortInfo {
  std::string name;      // "mlx5_0:1"
  std::string kind;      // "InfiniBand", "RoCE" or "iWARP"
  std::string state;     // "active", "down", ...
  std::string firmware;  // the version
  std::string guid;
  std::uint32_t vendor = 0, part = 0;
  Size mtu = 0, max_mtu = 0;           // in bytes
  double gigabits = 0;                 // per second
  std::vector<std::string> addresses;  // LID or GIDs, the preferred one first
  std::string near_cpus;               // such as "0-55"; the ranks on these CPUs prefer the port
  std::string unused_because;          // empty if Weft could use the port
  std::string spare_because;           // why it is used only when faster ports fail; empty for the fastest
  bool is_left_out = false;            // by WEFT_DEVICES, or as one port too many
};

struct VerbsInfo {
  std::vector<VerbsPortInfo> ports;
  Size locked_memory = -1;        // the limit in bytes; -1 for none
  std::string why_none;           // set if no port would be used
  bool is_refused = false;        // a setting cannot be honoured on this host
  std::string control_network;    // the interface that sets up connections and is the last fall-back
  std::string cache_off_because;  // empty if registrations are cached
};

VerbsInfo describe_verbs(const Settings& settings);

}  // namespace weft
