// libfabric, loaded on demand. Its other functions are inline in its headers.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include <memory>

#include "os/loaded_library.hpp"

namespace weft::ofi {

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

}  // namespace weft::ofi
