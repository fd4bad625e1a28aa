// The sonames of the MPI libraries of each binary interface.
#pragma once

#include "watch/status/call_sites.hpp"

namespace weft::watch {

struct Interface {
  const char *title, *option;  // the option is for --abi
  std::string_view c_sonames[4], fortran_sonames[3];
};

inline constexpr Interface interfaces[] = {
    {"the standard ABI", "standard", {"libmpi_abi.so.1"}, {"libweft_fortran.so.1"}},
    {"MPICH's ABI",
     "mpich",
     {"libmpi.so.12", "libmpicxx.so.12", "libmpich.so.12", "libmpichcxx.so.12"},
     {"libmpifort.so.12", "libmpichfort.so.12"}},
    {"Open MPI's ABI",
     "openmpi",
     {"libmpi.so.40", "libmpi_cxx.so.40"},
     {"libmpi_mpifh.so.40", "libmpi_usempif08.so.40", "libmpi_usempi_ignore_tkr.so.40"}},
};

inline bool is_among(std::string_view file, const auto& sonames) {
  for (const std::string_view soname : sonames)
    if (!soname.empty() && file.starts_with(soname)) return true;
  return false;
}

inline const Interface* interface_of(std::string_view path) {
  for (const Interface& each : interfaces)
    if (is_among(file_name(path), each.c_sonames) || is_among(file_name(path), each.fortran_sonames))
      return &each;
  return nullptr;
}

}  // namespace weft::watch
