// The buffers of one mpi_f08 call. A section with gaps behaves as if its elements were side by side: it
// becomes a datatype where that is possible, which costs no copy, and is copied otherwise.
#pragma once

#include "fortran/copies.hpp"

namespace weft::fortran {

class Sections {
 public:
  struct Dummy {
    const char* name;
    bool is_written;
  };
  struct Data {
    void* base;
    MPI_Count count;
    MPI_Datatype type;
  };

  Sections() = default;
  Sections(const Sections&) = delete;
  ~Sections() {
    if (work_) [[unlikely]]
      finish();
  }

  // Each of these three throws a Refusal if the call cannot take the section.
  Data describe(const Descriptor& array, Dummy dummy, MPI_Count count, int type, bool may_copy);
  void* gather(const Descriptor& array, Dummy dummy);
  // For memory that the library keeps, and so must be contiguous.
  void* whole(const Descriptor& array, Dummy dummy);

  void leave_copies(int code, const int* request, bool is_persistent);

 private:
  struct Work;

  Work& work();
  void finish();

  Work* work_ = nullptr;
};

}  // namespace weft::fortran
