// Finds Weft's installation, from inside one of its programs.
#pragma once

#include <filesystem>
#include <string>

#include "base/error.hpp"

namespace weft {

// The folder above the bin/ that holds the running program, wherever it has been moved or linked from.
inline std::string prefix_of_this_program() {
  std::error_code error;
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error)
    fail(ErrorClass::other, "cannot tell where Weft is installed: /proc/self/exe: {}", error.message());
  return program.parent_path().parent_path();
}

}  // namespace weft
