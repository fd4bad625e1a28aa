// A status in the user's memory, read and written in the layout of the caller's ABI.
#pragma once

#include "api/argument.hpp"
#include "p2p/request.hpp"

namespace weft::api {

enum class StatusField : std::uint8_t { source, tag, error };

class UserStatus {
 public:
  // Null for MPI_STATUS_IGNORE.
  explicit UserStatus(void* status) : words_(static_cast<int*>(status)) {}

  bool is_ignored() const { return !words_; }
  // Does nothing if the status is ignored. Leaves MPI_ERROR unchanged, as the standard requires.
  void operator=(const Status& status) const {
    if (words_) write(status);
  }

  // These need a status that is not ignored.
  int& field(StatusField which) const { return words_[abi.status.public_fields + static_cast<int>(which)]; }
  Size bytes() const { return static_cast<Size>(count_bits() >> (abi.status.cancelled_field ? 0 : 1)); }
  bool is_cancelled() const {
    return abi.status.cancelled_field ? words_[abi.status.cancelled_field] != 0 : (count_bits() & 1) != 0;
  }
  void set_bytes(Size bytes) const { set_private(bytes, is_cancelled()); }
  void set_cancelled(bool cancelled) const { set_private(bytes(), cancelled); }
  int* words() const { return words_; }

  // An element of the array that starts at this status.
  UserStatus operator[](Size index) const {
    return UserStatus(words_ ? words_ + index * abi.status.size : nullptr);
  }

 private:
  void write(const Status& status) const;
  std::uint64_t count_bits() const;
  void set_private(Size bytes, bool cancelled) const;

  int* words_;
};

namespace decode {

UserStatus status(Arg<const void*> given);

inline UserStatus status_or_ignore(Arg<void*> given) {
  if (is(given.value, abi.status_ignore)) return UserStatus(nullptr);
  if (!given.value) [[unlikely]]
    reject_null(given.name);
  return UserStatus(given.value);
}

inline UserStatus statuses_or_ignore(Arg<void*> given, Size length) {
  return length > 0 ? status_or_ignore(given) : UserStatus(nullptr);
}

}  // namespace decode
}  // namespace weft::api
