#include "api/argument.hpp"

namespace weft::api {
namespace {

struct KindNames {
  const char* noun;
  const char* null;
  ErrorClass error_class;
};

const KindNames& names_for(HandleKind kind) {
  static constexpr std::array<KindNames, handle_kind_count> all = {{
      {"communicator", "MPI_COMM_NULL", ErrorClass::comm},
      {"group", "MPI_GROUP_NULL", ErrorClass::group},
      {"datatype", "MPI_DATATYPE_NULL", ErrorClass::type},
      {"operation", "MPI_OP_NULL", ErrorClass::op},
      {"window", "MPI_WIN_NULL", ErrorClass::win},
      {"file", "MPI_FILE_NULL", ErrorClass::file},
      {"session", "MPI_SESSION_NULL", ErrorClass::session},
      {"info object", "MPI_INFO_NULL", ErrorClass::info},
      {"error handler", "MPI_ERRHANDLER_NULL", ErrorClass::errhandler},
      {"request", "MPI_REQUEST_NULL", ErrorClass::request},
      {"message", "MPI_MESSAGE_NULL", ErrorClass::request},
  }};
  return all[static_cast<int>(kind)];
}

}  // namespace

const char* name_of_null(HandleKind kind) { return names_for(kind).null; }
ErrorClass error_class_of(HandleKind kind) { return names_for(kind).error_class; }

void reject_null(const char* name, ErrorClass error_class) {
  fail(error_class, "{} is a null pointer", name);
}

void reject_negative(const char* name, Size value, ErrorClass error_class) {
  fail(error_class, "{} is {}, but must not be negative{}", name, value,
       error_class == ErrorClass::count
           ? ". An int has probably overflowed; the calls that end in _c take 64-bit counts"
           : "");
}

void reject_handle(HandleKind kind, const char* name, Handle value) {
  const KindNames& names = names_for(kind);
  if (value == abi.encoding(kind).null) fail(names.error_class, "{} is {}", name, names.null);
  if (kind == HandleKind::comm && (value == abi.comm_world || value == abi.comm_self))
    fail(names.error_class, "{} is {}, which exists only between MPI_Init and MPI_Finalize", name,
         value == abi.comm_world ? "MPI_COMM_WORLD" : "MPI_COMM_SELF");
  if (const std::string mix = describe_mixed_abis(); !mix.empty())
    fail(names.error_class, "{} names no {}. {}", name, names.noun, mix);
  if (is_predefined_in_mpich(kind, value))
    fail(names.error_class,
         "{} is {:#x}, a handle of MPICH's ABI, and this program is built for the {} ABI. To use a library "
         "that was built for MPICH, build the program with the compiler wrappers' option --abi=mpich",
         name, static_cast<std::uint32_t>(value), abi.name);
  const auto bits = value == static_cast<int>(value) ? static_cast<std::uint32_t>(value) : value;
  fail(names.error_class, "{} is {:#x}, which names no {}: it was never set, or has been freed", name,
       static_cast<std::uint64_t>(bits), names.noun);
}

void reject_constant(const char* name, int value, ErrorClass error_class) {
  fail(error_class, "{} is {}, which is none of the constants that it may be", name, value);
}

}  // namespace weft::api
