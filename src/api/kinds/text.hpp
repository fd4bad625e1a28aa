// Strings as arguments.
#pragma once

#include <string_view>

#include "api/kinds/numbers.hpp"

namespace weft::api {
namespace decode {

std::string_view string(Arg<const char*> given);
std::string_view info_key(Arg<const char*> given);
std::string_view info_value(Arg<const char*> given);

}  // namespace decode

class OutString {
 public:
  // `capacity` counts the closing null character.
  OutString(Arg<char*> pointer, Size capacity, int* length = nullptr);

  // Cuts off what does not fit.
  void operator=(std::string_view text) const;

 private:
  char* pointer_;
  Size capacity_;
  int* length_;
};

// Returns a string as MPI_Info_get_string does: `length` holds the capacity, which may be 0, and is set to
// the capacity that the whole text needs.
void copy_and_measure(std::string_view text, Arg<char*> pointer, int& length);

}  // namespace weft::api
