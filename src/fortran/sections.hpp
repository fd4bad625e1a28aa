// The buffers of one mpi_f08 call. An array section with gaps must behave as if its elements were contiguous.
// It is described by a datatype where possible, and copied otherwise.
#pragma once

#include "fortran/copies.hpp"

namespace weft::fortran {

class Sections {
 public:
  // The dummy argument that receives the section.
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
    if (temporaries_) [[unlikely]]
      finish();
  }

  // Each of these three throws a Refusal if the call cannot take the section.
  Data describe(const ArrayDescriptor& array, Dummy dummy, MPI_Count count, int type, bool may_copy);
  void* gather(const ArrayDescriptor& array, Dummy dummy);
  // For memory that the library keeps using, which must be contiguous.
  void* whole(const ArrayDescriptor& array, Dummy dummy);

  // Hands the copies over to the new request, if `code` says that the call succeeded.
  void attach_copies(int code, const int* request, bool is_persistent);

 private:
  struct Temporaries;

  Temporaries& temporaries();
  void finish();

  Temporaries* temporaries_ = nullptr;
};

}  // namespace weft::fortran
