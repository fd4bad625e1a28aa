// Makes programs that were built for another MPI load Weft in its place.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "launcher/environment.hpp"
#include "launcher/plan.hpp"

namespace weft::launcher {

// Makes any program that starts with `environment` load the Weft that is installed in `prefix`.
void redirect_to_weft(const std::string& prefix, Environment& environment);

// The shared libraries that `executable` names itself; none for a script.
std::vector<std::string> needed_libraries(const std::string& executable);

// Adds what `executable` needs to `environment`. Throws if it is linked against an MPI whose interface
// Weft does not have.
void choose_libraries(const Plan& plan, const std::string& executable, Environment& environment);

// True if a rank's `error_output` shows that an Open MPI program has failed on `open_mpi_guard`.
bool shows_open_mpi_failure(std::string_view error_output);

}  // namespace weft::launcher
