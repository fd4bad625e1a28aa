// Finds Weft's installation, from inside the library.
#include "os/files.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <filesystem>

#include "base/error.hpp"

namespace weft::os {
namespace {

const char* this_library() {
  Dl_info library{};
  return ::dladdr(reinterpret_cast<const void*>(&this_library), &library) != 0 ? library.dli_fname : "";
}

// The library lies in lib/ or in a folder below it.
std::filesystem::path library_folder() {
  std::error_code ignored;
  std::filesystem::path folder = std::filesystem::canonical(this_library(), ignored).parent_path();
  while (folder.has_relative_path() && folder.filename() != "lib") folder = folder.parent_path();
  return folder.has_relative_path() ? folder : "/nonexistent/lib";
}

}  // namespace

std::string installed_program(std::string_view name) {
  const std::filesystem::path program = library_folder().parent_path() / "bin" / name;
  if (::access(program.c_str(), X_OK) != 0)
    fail(ErrorClass::other, "the installation of {} has no bin/{}", this_library(), name);
  return program;
}

std::string installed_library(std::string_view name) { return library_folder() / "weft" / name; }

}  // namespace weft::os
