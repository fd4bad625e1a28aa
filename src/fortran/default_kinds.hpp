// Refuses datatypes whose Fortran type has another size in the caller, such as MPI_REAL in code that was
// compiled with -fdefault-real-8.
//
// A Fortran module cannot see the options of the code that uses it. So mpifort and pkg-config add
// -frecord-gcc-switches, and the options are read from the file of the executable or shared library that
// makes the call.
#pragma once

#include <atomic>

#include "fortran/arguments.hpp"

namespace weft::fortran {

// The code of one executable or shared library.
class Caller {
 public:
  // Null, as nearly always, unless the code at `address` was compiled with an option that changes kinds.
  static const Caller* with_changed_kinds(const void* address) {
    const Caller* caller = newest_.load(std::memory_order_acquire);
    while (caller && reinterpret_cast<std::uintptr_t>(address) - caller->start_ >= caller->size_)
      caller = caller->older_;
    if (!caller) [[unlikely]]
      caller = examine(address);
    return caller->options_ != 0 ? caller : nullptr;
  }

  // Each throws a Refusal. A descriptor, which only mpi_f08 has, tells the buffer's real kind.
  void check(int datatype, const ArrayDescriptor* buffer = nullptr) const;
  void check_each(const int* datatypes, int count) const;

 private:
  static const Caller* examine(const void* address);

  static inline std::atomic<const Caller*> newest_;
  const Caller* older_ = nullptr;
  std::uintptr_t start_ = 0, size_ = 0;
  unsigned options_ = 0;  // a bit for each row of kind_options
};

}  // namespace weft::fortran
