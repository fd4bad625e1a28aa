// An Error is one of the standard's error classes and a message for the user. It is thrown where the fault is
// found and caught at the MPI entry point, so code that succeeds checks no return values.
#pragma once

#include <fmt/core.h>

#include <exception>
#include <string>
#include <utility>

namespace weft {

// In the order of the standard ABI. spec/constants/errors.txt gives each its number in every ABI.
// clang-format off
enum class ErrorClass : int {
  success, buffer, count, type, tag, comm, rank, request, root, group, op, topology, dims, arg, unknown,
  truncate, other, intern, pending, in_status, access, amode, assert_, bad_file, base, conversion, disp,
  dup_datarep, file_exists, file_in_use, file, info_key, info_nokey, info_value, info, io, keyval, locktype,
  name, no_mem, not_same, no_space, no_such_file, port, quota, read_only, rma_attach, rma_conflict,
  rma_range, rma_shared, rma_sync, service, size, spawn, unsupported_datarep, unsupported_operation, win,
  rma_flavor, proc_aborted, value_too_large, session, errhandler, abi, revoked, proc_failed,
  proc_failed_pending,
};
// clang-format on

class Error : public std::exception {
 public:
  Error(ErrorClass error_class, std::string message) : class_(error_class), message_(std::move(message)) {}

  ErrorClass error_class() const { return class_; }
  // True for the errors of fault tolerance, after which a program can revoke, agree and shrink.
  bool is_recoverable() const { return class_ >= ErrorClass::revoked; }
  const std::string& message() const { return message_; }
  const char* what() const noexcept override { return message_.c_str(); }

 private:
  ErrorClass class_;
  std::string message_;
};

// fmt 9 has only the conversion, which fmt 12 deprecates.
fmt::string_view text_of_format(const auto& format) {
#if FMT_VERSION >= 100000
  return format.get();
#else
  return format;
#endif
}

[[noreturn, gnu::cold]] void throw_error(ErrorClass, fmt::string_view format, fmt::format_args);
[[noreturn, gnu::cold]] void throw_system_error(fmt::string_view format, fmt::format_args);

// Throws an Error. The message should say what went wrong, with which value, and any remedy. The entry point
// adds the rank and the name of the call.
template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorClass error_class, fmt::format_string<Args...> format,
                                                 Args... args) {
  throw_error(error_class, text_of_format(format), fmt::make_format_args(args...));
}

// Throws an Error for a system call that has just failed, with the text of errno appended.
template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail_system(fmt::format_string<Args...> format, Args... args) {
  throw_system_error(text_of_format(format), fmt::make_format_args(args...));
}

// The exception being handled, as an Error. If allocation fails, the message is "out of memory".
Error current_error() noexcept;

std::string errno_text(int error_number);

// Prints "weft: TEXT" on stderr in one write, so that lines of different ranks stay whole. Never allocates.
void say(std::string_view text) noexcept;

}  // namespace weft
