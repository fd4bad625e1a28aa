// The JSON of RDMA ports, which `weft info` and `weft doctor` share.
#pragma once

#include <nlohmann/json.hpp>

#include "weft/verbs_info.hpp"

namespace weft {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(VerbsPortInfo, name, kind, state, firmware, guid, vendor, part, mtu,
                                   max_mtu, gigabits, addresses, near_cpus, unused_because, spare_because,
                                   is_left_out)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(VerbsInfo, ports, locked_memory, why_none, is_refused, control_network,
                                   cache_off_because)

}  // namespace weft
