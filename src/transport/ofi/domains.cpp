#include "transport/ofi/domains.hpp"

#include <cstring>

#include "base/text.hpp"
#include "node/topology.hpp"
#include "os/files.hpp"
#include "os/interfaces.hpp"

namespace weft::ofi {
namespace {

// Below 1.18, efa leaves RDMA off on its older adapters. 1.9 is the oldest that has all that is used here.
constexpr std::uint32_t interface_versions[] = {FI_VERSION(1, 18), FI_VERSION(1, 9)};

Info offers_of(const Library& library, const std::string& provider, std::uint32_t version,
               std::uint64_t capabilities) {
  const Info hints(library.copy_info(nullptr), library.free_info);
  if (!hints) fail(ErrorClass::no_mem, "libfabric is out of memory");
  hints->caps = capabilities;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  // OfiLink::close needs the order. It also rules out the fabric efa-direct.
  hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
  hints->domain_attr->mr_mode =
      FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
  if (!provider.empty()) hints->fabric_attr->prov_name = ::strdup(provider.c_str());
  fi_info* found = nullptr;
  library.get_info(version, nullptr, nullptr, 0, hints.get(), &found);
  return {found, library.free_info};
}

fi_link_attr link_of(const fi_info& offer) {
  return offer.nic && offer.nic->link_attr ? *offer.nic->link_attr : fi_link_attr{};
}

// Null for a provider without an adapter, and for one that picks its adapter by itself.
const fi_pci_attr* pci_address_of(const fi_info& offer) {
  const fi_bus_attr* bus = offer.nic ? offer.nic->bus_attr : nullptr;
  return bus && bus->bus_type == FI_BUS_PCI ? &bus->attr.pci : nullptr;
}

// WEFT_IFACES applies only to providers whose addresses are IP addresses.
bool is_allowed(const fi_info& offer, const Settings& settings) {
  const auto format = offer.addr_format;
  if (settings.ifaces.empty() ||
      (format != FI_SOCKADDR && format != FI_SOCKADDR_IN && format != FI_SOCKADDR_IN6))
    return true;
  const auto address = os::IpAddress::of(static_cast<const sockaddr*>(offer.src_addr));
  return std::ranges::any_of(os::list_interfaces(settings.ifaces),
                             [&](const os::Interface& interface) { return interface.address == address; });
}

// libfabric lists the best provider first, and for each domain the best offer first.
std::vector<Info> best_of(const Library& library, const Info& offers, const Settings& settings) {
  std::vector<Info> best;
  const auto same = [](std::string_view a, std::string_view b) { return a == b; };
  for (const fi_info* offer = offers.get(); offer; offer = offer->next) {
    if (link_of(*offer).state == FI_LINK_DOWN || !is_allowed(*offer, settings)) continue;
    if (!best.empty()) {
      const fi_info& first = *best.front();
      const auto has_domain = [&](const Info& one) { return name_of(*one) == name_of(*offer); };
      if (!pci_address_of(first) || !pci_address_of(*offer) || std::ranges::any_of(best, has_domain) ||
          !same(offer->fabric_attr->prov_name, first.fabric_attr->prov_name))
        continue;
      if (link_of(*offer).speed > link_of(first).speed)
        best.clear();
      else if (link_of(*offer).speed < link_of(first).speed ||
               !same(offer->fabric_attr->name, first.fabric_attr->name))
        continue;
    }
    if (!best.emplace_back(library.copy_info(offer), library.free_info))
      fail(ErrorClass::no_mem, "libfabric is out of memory");
  }
  return best;
}

// The indexes of the domains whose adapters are attached to any of `cpus`.
std::vector<int> domains_beside(const os::CpuSet& cpus, const std::vector<Info>& domains) {
  std::vector<int> found;
  for (int index = 0; index < std::ssize(domains); ++index) {
    const fi_pci_attr& pci = *pci_address_of(*domains[index]);
    const std::string path = fmt::format("/sys/bus/pci/devices/{:04x}:{:02x}:{:02x}.{:x}/local_cpulist",
                                         pci.domain_id, pci.bus_id, pci.device_id, pci.function_id);
    if ((os::CpuSet::parse(os::read_file(path).value_or("")) &= cpus).count() > 0) found.push_back(index);
  }
  return found;
}

}  // namespace

std::vector<Info> find_domains(const Library& library, const Settings& settings) {
  // Asked for any provider, a libfabric that lacks the adapter's would offer its tcp provider.
  const bool is_chosen = !settings.ofi_provider.empty() || std::getenv("FI_PROVIDER");
  const AdapterKind* adapter = is_chosen ? nullptr : find_adapter_kind();
  const std::string_view wanted = adapter ? adapter->providers : settings.ofi_provider;
  for (const std::string_view provider : adapter ? split(wanted, ',') : std::vector{wanted})
    for (const std::uint32_t version : interface_versions)
      for (const std::uint64_t capabilities : {FI_MSG | FI_RMA | FI_REMOTE_COMM, FI_MSG | FI_REMOTE_COMM}) {
        const Info offers = offers_of(library, std::string(provider), version, capabilities);
        if (auto best = best_of(library, offers, settings); !best.empty()) return best;
      }
  fail(ErrorClass::other,
       "libfabric has no provider{} with reliable datagrams{}; `fi_info -t FI_EP_RDM` lists them",
       wanted.empty() ? "" : fmt::format(" '{}'{}", wanted, adapter ? "" : " (WEFT_OFI_PROVIDER)"),
       settings.ifaces.empty() ? "" : " on the interfaces of WEFT_IFACES");
}

Info nearest_domain(std::vector<Info> domains, int local_index) {
  if (domains.size() == 1) return std::move(domains.front());
  const os::CpuSet own = os::CpuSet::allowed();
  std::vector<int> near = domains_beside(own, domains);
  if (near.empty())
    near =
        domains_beside(NodeTopology().domain_of(NodeTopology::Level::socket, own.members().at(0)), domains);
  if (near.empty()) return std::move(domains[local_index % domains.size()]);
  return std::move(domains[near[adapter_for_rank(local_index, near.size(), domains.size())]]);
}

std::string name_of(const fi_info& info) {
  return fmt::format("{} {}", info.fabric_attr->prov_name, info.domain_attr->name);
}

}  // namespace weft::ofi
