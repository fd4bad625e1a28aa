// Finds the adapters that need libfabric, without libfabric.
#pragma once

#include <string_view>

namespace weft::ofi {

// A kind of adapter that is best driven through libfabric.
struct AdapterKind {
  std::string_view name;
  const char* sysfs_folder;    // lists the adapters of this kind
  std::string_view providers;  // in order of preference
};

// Null if this host has none.
const AdapterKind* find_adapter_kind();

}  // namespace weft::ofi
