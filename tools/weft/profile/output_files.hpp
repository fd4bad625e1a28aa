// The files of --profile and --trace, which mpiexec and `weft sim` check before they start a job.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "base/error.hpp"
#include "base/settings.hpp"

namespace weft::tool::profile {

// Returns the absolute path, since the ranks may run in another folder.
inline std::string output_path(std::string_view flag, const std::string& name, bool may_be_page) {
  const std::filesystem::path file(name);
  if (file.extension() != ".json" && !(may_be_page && file.extension() == ".html"))
    fail(ErrorClass::arg, "{} is '{}', but must name a file that ends in .json{}", flag, name,
         may_be_page ? " or .html" : "");
  return std::filesystem::absolute(file);
}

inline void check_output_files(const Settings& settings) {
  if (settings.trace.starts_with('/') && settings.trace == settings.profile)
    fail(ErrorClass::arg, "the profile and the trace cannot both go to {}", settings.trace);
  for (const std::string& path : {settings.profile, settings.trace}) {
    if (!path.starts_with('/')) continue;
    const std::string folder = path.substr(0, path.rfind('/') + 1);
    if (std::error_code ignored; std::filesystem::is_directory(path, ignored))
      errno = EISDIR;
    else if (::access(path.c_str(), W_OK) == 0 || (errno == ENOENT && ::access(folder.c_str(), W_OK) == 0))
      continue;
    fail_system("cannot write the {} to {}", path == settings.trace ? "trace" : "profile", path);
  }
}

}  // namespace weft::tool::profile
