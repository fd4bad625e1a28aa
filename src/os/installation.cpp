#include "os/installation.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <filesystem>

#include "base/error.hpp"

namespace weft::os {

std::string installed_program(std::string_view name) {
  Dl_info library{};
  ::dladdr(reinterpret_cast<const void*>(&installed_program), &library);
  std::error_code ignored;
  std::filesystem::path folder = std::filesystem::canonical(library.dli_fname, ignored).parent_path();
  // The library lies in lib/ or in a folder below it.
  while (folder.has_relative_path() && folder.filename() != "lib") folder = folder.parent_path();
  const std::filesystem::path program = folder.parent_path() / "bin" / name;
  if (!folder.has_relative_path() || ::access(program.c_str(), X_OK) != 0)
    fail(ErrorClass::other, "the installation of {} has no bin/{}", library.dli_fname, name);
  return program;
}

std::string prefix_of_this_program() {
  std::error_code error;
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error)
    fail(ErrorClass::other, "cannot tell where Weft is installed: /proc/self/exe: {}", error.message());
  return program.parent_path().parent_path();
}

}  // namespace weft::os
