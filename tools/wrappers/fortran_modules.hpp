// The Fortran modules for a compiler other than the one that Weft was built with. The script fortran-modules
// builds and finds them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace weft::wrappers {

// The folder with the modules and libweft_modules.a. Empty if the compiler is to use those in include/.
std::string find_fortran_modules(std::string_view abi, const std::vector<std::string>& compiler);

// For `mpifort --build-modules`: prints the folder, and returns the exit status.
int build_fortran_modules(std::string_view abi, const std::vector<std::string>& compiler);

}  // namespace weft::wrappers
