// Adapters that are driven through libfabric: Omni-Path, InfiniPath, EFA and Slingshot.
#pragma once

#include "transport/context.hpp"

namespace weft {

// Null where it cannot or should not be used, with the reason in `why_not`. libfabric is loaded only if such
// an adapter is present, WEFT_OFI_PROVIDER is set, or WEFT_TRANSPORTS allows no other network.
std::unique_ptr<Transport> open_ofi(TransportContext& context, std::string& why_not);

// "Slingshot", for example. Empty if this host has no adapter that needs libfabric.
std::string_view ofi_adapter_name();

// The provider and the domains among which open_ofi would choose. Throws the text of `why_not`.
std::string describe_ofi(const Settings& settings);

}  // namespace weft
