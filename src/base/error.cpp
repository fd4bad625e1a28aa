#include "base/error.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <new>
#include <stdexcept>
#include <system_error>

namespace weft {

void throw_error(ErrorClass error_class, fmt::string_view format, fmt::format_args args) {
  throw Error(error_class, fmt::vformat(format, args));
}

void throw_system_error(fmt::string_view format, fmt::format_args args) {
  const int cause = errno;
  throw Error(cause == ENOMEM ? ErrorClass::no_mem : ErrorClass::other,
              fmt::vformat(format, args) + ": " + errno_text(cause));
}

std::string errno_text(int error_number) { return std::generic_category().message(error_number); }

Error current_error() noexcept {
  ErrorClass error_class = ErrorClass::no_mem;
  try {
    try {
      throw;
    } catch (const Error& error) {
      error_class = error.error_class();
      return error;
    } catch (const std::bad_alloc&) {
    } catch (const std::length_error&) {
    } catch (const std::exception& other) {
      return {ErrorClass::intern, other.what()};
    } catch (...) {
      return {ErrorClass::other, "a callback threw a C++ exception"};
    }
  } catch (const std::bad_alloc&) {
  }
  return {error_class, "out of memory"};  // short enough for std::string to hold in place
}

void say(std::string_view text) noexcept {
  const auto piece = [](std::string_view part) { return iovec{const_cast<char*>(part.data()), part.size()}; };
  const iovec line[] = {piece("weft: "), piece(text), piece("\n")};
  while (::writev(STDERR_FILENO, line, 3) < 0 && errno == EINTR) continue;
}

}  // namespace weft
