// Reading whole files and folders, and writing whole buffers, across signals and short transfers.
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

}  // namespace weft::os
