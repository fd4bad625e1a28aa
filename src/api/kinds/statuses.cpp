#include "api/kinds/statuses.hpp"

namespace weft::api {

void UserStatus::write(const Status& status) const {
  const int special_source = status.source == no_process ? abi.proc_null : abi.any_source;
  field(StatusField::source) = status.source >= 0 ? status.source : special_source;
  field(StatusField::tag) = status.tag >= 0 ? status.tag : abi.any_tag;
  set_private(status.bytes, status.cancelled);
}

std::uint64_t UserStatus::count_bits() const {
  return load_unaligned<std::uint64_t>(words_ + abi.status.count_field);
}

void UserStatus::set_private(Size bytes, bool cancelled) const {
  auto bits = static_cast<std::uint64_t>(bytes);
  if (abi.status.cancelled_field)
    words_[abi.status.cancelled_field] = cancelled;
  else
    bits = bits << 1 | cancelled;
  __builtin_memcpy(words_ + abi.status.count_field, &bits, sizeof bits);
}

UserStatus decode::status(Arg<const void*> given) {
  if (!given.value) reject_null(given.name);
  if (is(given.value, abi.status_ignore)) fail(ErrorClass::arg, "{} is MPI_STATUS_IGNORE", given.name);
  return UserStatus(const_cast<void*>(given.value));
}

}  // namespace weft::api
