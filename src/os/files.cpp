#include "os/files.hpp"

#include <dirent.h>
#include <fcntl.h>

#include <array>
#include <cerrno>
#include <memory>

#include "base/text.hpp"
#include "os/descriptor.hpp"

namespace weft::os {

std::optional<std::string> read_file(const std::string& path, Size limit) {
  const Descriptor file(static_cast<int>(TEMP_FAILURE_RETRY(::open(path.c_str(), O_RDONLY | O_CLOEXEC))));
  if (!file) return std::nullopt;
  std::string content;
  std::array<char, 4 * KiB> piece;
  while (std::ssize(content) <= limit) {
    const ssize_t got = TEMP_FAILURE_RETRY(::read(file.get(), piece.data(), piece.size()));
    if (got < 0) return std::nullopt;
    if (got == 0) return content;
    content.append(piece.data(), got);
  }
  errno = EFBIG;
  return std::nullopt;
}

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(::write(descriptor, bytes.data(), bytes.size()));
    if (written < 0) return false;
    bytes.remove_prefix(written);
  }
  return true;
}

std::vector<std::string> list_folder(const std::string& path) {
  std::vector<std::string> names;
  std::unique_ptr<DIR, int (*)(DIR*)> folder(nullptr, ::closedir);
  do folder.reset(::opendir(path.c_str()));
  while (!folder && errno == EINTR);
  while (const dirent* entry = folder ? ::readdir(folder.get()) : nullptr)
    if (const std::string_view name = entry->d_name; name != "." && name != "..") names.emplace_back(name);
  return names;
}

// The second field is the command in brackets, which may hold spaces and brackets.
std::vector<std::string> process_fields(const std::string& pid) {
  const std::string line = read_file("/proc/" + pid + "/stat").value_or("");
  const auto fields = split(std::string_view(line).substr(line.rfind(')') + 1), ' ');
  return {fields.begin(), fields.end()};
}

}  // namespace weft::os
