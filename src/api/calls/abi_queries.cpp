#include "api/calls/abi_queries.hpp"

#include "base/text.hpp"

namespace weft::api::calls {

void abi_get_version(State&, int& major, int& minor) {
  const bool is_standard = abi.abi_version != absent_constant;
  major = is_standard ? abi.abi_version : -1;
  minor = is_standard ? abi.abi_subversion : -1;
}

void abi_get_info(State&, Out<InfoObject> made) {
  Info info;
  for (const char* key : {"mpi_aint_size", "mpi_count_size", "mpi_offset_size"})
    info.set(key, std::to_string(sizeof(Size)));
  made = make_ref<InfoObject>(info);
}

void abi_get_fortran_info(State&, Out<InfoObject> made) {
  // The optional types that a program can name depend on how its Open MPI was configured.
  if (std::string_view(abi.name) == "Open MPI") return;
  Info info;
  const auto set_size = [&](const char* key, TypeId id) {
    info.set(key, std::to_string(Datatype::predefined(id).size()));
  };
  set_size("mpi_logical_size", TypeId::mpi_logical);
  set_size("mpi_integer_size", TypeId::mpi_integer);
  set_size("mpi_real_size", TypeId::mpi_real);
  set_size("mpi_double_precision_size", TypeId::mpi_double_precision);
  for (const std::string_view type :
       split("logical1 logical2 logical4 logical8 logical16 integer1 integer2 integer4 integer8 integer16 "
             "real2 real4 real8 real16 complex4 complex8 complex16 complex32 double_complex",
             ' '))
    info.set(fmt::format("mpi_{}_supported", type), "true");
  made = make_ref<InfoObject>(info);
}

void abi_get_fortran_booleans(State&, int size, void* true_value, void* false_value, int& is_set) {
  if (size > 16 || !std::has_single_bit(static_cast<unsigned>(size)) || size < 0)
    fail(ErrorClass::arg, "logical_size is {}, but must be 1, 2, 4, 8 or 16", size);
  if (!true_value) reject_null("logical_true");
  if (!false_value) reject_null("logical_false");
  std::memset(false_value, 0, size);
  std::memset(true_value, 0, size);
  static_cast<char*>(true_value)[std::endian::native == std::endian::little ? 0 : size - 1] = 1;
  is_set = true;
}

void copy_status(State&, UserStatus from, UserStatus to) {
  std::copy_n(from.words(), abi.status.size, to.words());
}

}  // namespace weft::api::calls
