#include "transport/ofi/adapter_kind.hpp"

#include "os/files.hpp"
#include "transport/ofi/ofi.hpp"

const weft::ofi::AdapterKind* weft::ofi::find_adapter_kind() {
  static constexpr AdapterKind adapter_kinds[] = {{"Omni-Path", "/sys/bus/pci/drivers/hfi1", "psm2,opx"},
                                                  {"InfiniPath", "/sys/bus/pci/drivers/ib_qib", "psm"},
                                                  {"EFA", "/sys/bus/pci/drivers/efa", "efa"},
                                                  {"Slingshot", "/sys/class/cxi", "cxi"}};
  // A driver's folder has its devices by their PCI addresses, among other entries.
  const auto is_device = [](const std::string& entry) {
    return entry.find(':') != std::string::npos || entry.starts_with("cxi");
  };
  for (const AdapterKind& kind : adapter_kinds)
    if (std::ranges::any_of(os::list_folder(kind.sysfs_folder), is_device)) return &kind;
  return nullptr;
}

std::string_view weft::ofi_adapter_name() {
  const ofi::AdapterKind* kind = ofi::find_adapter_kind();
  return kind ? kind->name : "";
}
