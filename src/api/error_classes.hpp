// The number, name and description of each standard error class.
#pragma once

#include "api/abi.hpp"
#include "base/error.hpp"

namespace weft::api {

// The texts are arrays, not pointers, so that loading the library has nothing to relocate.
struct StandardClass {
  int AbiConstants::*constant;
  char name[32];
  char meaning[48];

  int number() const { return abi.*constant; }
};

const StandardClass& standard_class(ErrorClass error_class);
const StandardClass* find_standard_class(int number);

}  // namespace weft::api
