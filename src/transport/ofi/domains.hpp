// Chooses a provider, and among its domains the adapter that a rank uses.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include <memory>

#include "base/settings.hpp"
#include "os/loaded_library.hpp"
#include "transport/ofi/adapter_kind.hpp"

namespace weft::ofi {

// libfabric, loaded on demand. Its other functions are inline in its headers.
struct Library {
  // Throws if `result` is one of libfabric's errors.
  void check(long result, const char* call) const {
    if (result < 0)
      fail(ErrorClass::other, "libfabric's {} failed ({})", call, error_text(static_cast<int>(-result)));
  }

  os::LoadedLibrary file{"libfabric.so.1", "libfabric"};
  decltype(&::fi_getinfo) get_info = file.required("fi_getinfo");
  decltype(&::fi_dupinfo) copy_info = file.required("fi_dupinfo");
  decltype(&::fi_freeinfo) free_info = file.required("fi_freeinfo");
  decltype(&::fi_fabric) open_fabric = file.required("fi_fabric");
  decltype(&::fi_strerror) error_text = file.required("fi_strerror");
};

using Info = std::unique_ptr<fi_info, decltype(&::fi_freeinfo)>;

// The best reliable datagram endpoint that the settings allow, with RMA if possible, on each of the equally
// fast adapters of its fabric. Throws if there is none.
std::vector<Info> find_domains(const Library& library, const Settings& settings);

// The domain for this process, which is rank `local_index` of its node.
Info nearest_domain(std::vector<Info> domains, int local_index);

// The provider and its domain, such as "tcp;ofi_rxm eth0".
std::string name_of(const fi_info& info);

}  // namespace weft::ofi
