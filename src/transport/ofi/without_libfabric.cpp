// Replaces the transport in a build that has no headers of libfabric.
#include "transport/ofi/ofi.hpp"

std::string weft::describe_ofi(const Settings&) {
  fail(ErrorClass::other, "this Weft was built without libfabric");
}

std::unique_ptr<weft::Transport> weft::open_ofi(TransportContext& context, std::string& why_not) {
  why_not = "this Weft was built without libfabric";
  if (context.settings().ofi_provider.empty()) return nullptr;
  fail(ErrorClass::other, "WEFT_OFI_PROVIDER is set, but {}", why_not);
}
