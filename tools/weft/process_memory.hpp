// Reads another process's memory through a descriptor of its /proc/PID/mem. A bad address only fails the
// read.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <optional>
#include <string>

namespace weft::tool {

struct ProcessMemory {
  std::optional<std::string> bytes(std::uint64_t address, std::size_t size) const {
    std::string found(size, '\0');
    if (::pread(file, found.data(), size, static_cast<off_t>(address)) != std::ssize(found))
      return std::nullopt;
    return found;
  }

  template <class T = std::uint64_t>
  std::optional<T> read(std::uint64_t address) const {
    T value{};
    if (::pread(file, &value, sizeof value, static_cast<off_t>(address)) != sizeof value) return std::nullopt;
    return value;
  }

  int file;
};

}  // namespace weft::tool
