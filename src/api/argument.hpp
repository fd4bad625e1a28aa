// An argument of an MPI call together with its name, so that an error message can name it.
#pragma once

#include <type_traits>

#include "api/abi.hpp"
#include "base/error.hpp"

namespace weft::api {

template <class T>
struct Arg {
  Arg(T given, const char* called) : value(given), name(called) {}
  template <class Narrower>
  requires std::is_convertible_v<Narrower, T> Arg(Arg<Narrower> other)
      : value(other.value), name(other.name) {}

  T value;
  const char* name;
};

// The length of an array that spec/calls declares with [*].
inline constexpr Size unknown_length = -1;

[[noreturn, gnu::cold]] void reject_null(const char* name, ErrorClass error_class = ErrorClass::arg);
[[noreturn, gnu::cold]] void reject_negative(const char* name, Size value, ErrorClass error_class);
[[noreturn, gnu::cold]] void reject_handle(HandleKind kind, const char* name, Handle value);
[[noreturn, gnu::cold]] void reject_constant(const char* name, int value, ErrorClass error_class);

// "MPI_COMM_NULL" and the like.
const char* name_of_null(HandleKind kind);
ErrorClass error_class_of(HandleKind kind);

// Translates one of the standard's named constants:
//   choose<Lock>({lock_type, "lock_type"}, ErrorClass::locktype, {{abi.lock_shared, Lock::shared}, ...})
template <class Meaning>
Meaning choose(Arg<int> given, ErrorClass error_class,
               std::initializer_list<std::pair<int, Meaning>> choices) {
  for (const auto& choice : choices)
    if (choice.first == given.value) return choice.second;
  reject_constant(given.name, given.value, error_class);
}

}  // namespace weft::api
