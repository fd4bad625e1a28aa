#include "transport/ofi/library.hpp"

#include <algorithm>
#include <cstring>

#include "base/error.hpp"
#include "os/interfaces.hpp"

namespace weft::ofi {
namespace {

// The oldest interface that has all that is used here.
constexpr std::uint32_t interface_version = FI_VERSION(1, 9);

Info endpoints_for(const Library& library, const std::string& provider, std::uint64_t capabilities) {
  const Info hints(library.copy_info(nullptr), library.free_info);
  if (!hints) fail(ErrorClass::no_mem, "libfabric is out of memory");
  hints->caps = capabilities;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;  // see OfiLink::close
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
  hints->domain_attr->mr_mode =
      FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
  if (!provider.empty()) hints->fabric_attr->prov_name = ::strdup(provider.c_str());
  fi_info* found = nullptr;
  library.get_info(interface_version, nullptr, nullptr, 0, hints.get(), &found);
  return {found, library.free_info};
}

// WEFT_IFACES applies only to providers whose addresses are IP addresses.
bool is_allowed(const fi_info& candidate, const Settings& settings) {
  const auto format = candidate.addr_format;
  if (settings.ifaces.empty() ||
      (format != FI_SOCKADDR && format != FI_SOCKADDR_IN && format != FI_SOCKADDR_IN6))
    return true;
  const auto address = os::IpAddress::of(static_cast<const sockaddr*>(candidate.src_addr));
  return std::ranges::any_of(os::list_interfaces(settings.ifaces),
                             [&](const os::Interface& interface) { return interface.address == address; });
}

}  // namespace

void Library::check(long result, const char* call) const {
  if (result < 0)
    fail(ErrorClass::other, "libfabric's {} failed ({})", call, error_text(static_cast<int>(-result)));
}

Info choose_provider(const Library& library, const Settings& settings) {
  for (const std::uint64_t capabilities : {FI_MSG | FI_RMA | FI_REMOTE_COMM, FI_MSG | FI_REMOTE_COMM}) {
    const Info found = endpoints_for(library, settings.ofi_provider, capabilities);
    for (const fi_info* candidate = found.get(); candidate; candidate = candidate->next)
      if (is_allowed(*candidate, settings)) return {library.copy_info(candidate), library.free_info};
  }
  fail(ErrorClass::other,
       "libfabric has no provider{} with reliable datagrams{}; `fi_info -t FI_EP_RDM` lists them",
       settings.ofi_provider.empty() ? "" : fmt::format(" '{}' (WEFT_OFI_PROVIDER)", settings.ofi_provider),
       settings.ifaces.empty() ? "" : " on the interfaces of WEFT_IFACES");
}

std::string name_of(const fi_info& info) {
  return fmt::format("{} {}", info.fabric_attr->prov_name, info.domain_attr->name);
}

SignalHandlersKept::SignalHandlersKept() {
  for (int signal = 1; signal < std::ssize(handlers_); ++signal)
    ::sigaction(signal, nullptr, &handlers_[signal]);
}

SignalHandlersKept::~SignalHandlersKept() {
  for (int signal = 1; signal < std::ssize(handlers_); ++signal) {
    struct sigaction now {};
    ::sigaction(signal, nullptr, &now);
    if (now.sa_handler != handlers_[signal].sa_handler) ::sigaction(signal, &handlers_[signal], nullptr);
  }
}

}  // namespace weft::ofi
