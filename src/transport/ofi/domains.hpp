// Chooses a provider, and among its domains the adapter that a rank uses.
#pragma once

#include <string>
#include <vector>

#include "base/settings.hpp"
#include "transport/ofi/adapter_kind.hpp"
#include "transport/ofi/library.hpp"

namespace weft::ofi {

// The best reliable datagram endpoint that the settings allow, with RMA if possible, on each of the equally
// fast adapters of its fabric. Throws if there is none.
std::vector<Info> find_domains(const Library& library, const Settings& settings);

// The domain for this process, which is rank `local_index` of its node.
Info nearest_domain(std::vector<Info> domains, int local_index);

// The provider and its domain, such as "tcp;ofi_rxm eth0".
std::string name_of(const fi_info& info);

}  // namespace weft::ofi
