// Random bytes from the kernel.
#pragma once

#include <sys/random.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.hpp"

namespace weft::os {

// Good enough for secrets. At most 256 bytes, up to which getrandom() is never short.
inline std::string random_bytes(std::size_t count) {
  std::string bytes(count, '\0');
  if (TEMP_FAILURE_RETRY(::getrandom(bytes.data(), count, 0)) < 0) fail_system("cannot get random bytes");
  return bytes;
}

template <class T>
T random_value() {
  T value{};
  random_bytes(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

}  // namespace weft::os
