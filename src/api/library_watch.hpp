// Notices with one load from memory that the program has loaded another shared library, as it does the GPU's
// driver at its first CUDA call, which may be long after MPI_Init.
//
// The dynamic linker appends each library to a list. The watch loads an empty library of its own, the marker,
// and reads the pointer from the marker's entry to the next.
#pragma once

#include <link.h>

#include <string>
#include <vector>

#include "base/types.hpp"

namespace weft::api {

class LibraryWatch : NonMovable {
 public:
  // True at first, and always if the marker cannot be loaded.
  bool is_raised() const { return __atomic_load_n(next_, __ATOMIC_RELAXED) != nullptr; }

  // The paths of all libraries, or none if none has been loaded since the last call. Lowers the flag.
  std::vector<std::string> look();
  // Fixes the flag from now on.
  void hold(bool raised);

 private:
  static link_map* const raised_flag;
  static constexpr link_map* lowered_flag = nullptr;

  link_map* const* next_ = &raised_flag;
  void* marker_ = nullptr;
  unsigned long long loads_seen_ = 0;
  bool is_held_ = false;
};

}  // namespace weft::api
