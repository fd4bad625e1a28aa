// This host's adapters and networks, and which of them a job would use.
#pragma once

#include <string>
#include <vector>

#include "base/settings.hpp"
#include "weft/verbs_info.hpp"

namespace weft::tool {

struct TransportInfo {
  std::string name;
  std::vector<std::string> rails;
  std::string unused_because;  // empty if it can be used
};

struct HostInfo {
  VerbsInfo rdma;
  std::vector<TransportInfo> transports;   // those of WEFT_TRANSPORTS, in its order
  std::string inside_node, between_nodes;  // the first that can be used there; empty if none can

  static HostInfo of_this_host(const Settings& settings);
};

// "unlimited" or "64 KiB"
std::string name_locked_memory(Size limit);

}  // namespace weft::tool
