// A compiler wrapper: it runs the compiler with what is needed to find the Weft beside the wrapper.
#pragma once

#include <string>

#include "base/settings.hpp"

namespace weft::wrappers {

struct Language {
  const char* wrapper;
  std::string Settings::*compiler;
  const char* setting;       // the variable behind `compiler`, such as WEFT_CC
  const char* option;        // overrides the setting, as in MPICH's wrappers
  const char* own_compiler;  // what Weft was built with
  bool is_fortran = false;
};

// Replaces this process with the compiler. Returns only after a query such as -show, or an error.
int run(const Language& language, int argc, char** argv);

}  // namespace weft::wrappers
