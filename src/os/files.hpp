// Reading whole files and folders, and writing whole buffers, across signals and short transfers; and the
// paths of Weft's own files.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/types.hpp"

namespace weft::os {

// Nothing if the file cannot be read or is longer than `limit`; errno then says why.
std::optional<std::string> read_file(const std::string& path, Size limit = 64 * MiB);

// False if a write failed; errno then says why.
bool write_all(int descriptor, std::string_view bytes);

// The names in a folder, without "." and ".."; none if it cannot be read.
std::vector<std::string> list_folder(const std::string& path);

// The fields of /proc/PID/stat from the third on: the state, the parent and so on. None if there is no such
// process. `pid` may be "self".
std::vector<std::string> process_fields(const std::string& pid);

// The path of a program in bin/ of the installation that this library was loaded from. Throws if it is gone.
std::string installed_program(std::string_view name);
// The path that a file of lib/weft/ has in that installation.
std::string installed_library(std::string_view name);

}  // namespace weft::os
