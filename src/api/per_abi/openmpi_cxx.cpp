// libmpi_cxx. The mpi.h of Open MPI 4 includes the C++ bindings that MPI 3.0 removed, so every C++ file that
// includes it imports these five functions, whether it uses the bindings or not.
#pragma GCC visibility push(default)
#include <mpi.h>

#include <cstdio>

// Each class starts with its table of virtual functions and its handle.
namespace MPI {

struct Comm {
  Comm();
  const void* table;  // set by the derived class
  MPI_Comm handle;
};

struct Datatype {
  void Free();
  const void* table;
  MPI_Datatype handle;
};

struct Win {
  void Free();
  const void* table;
  MPI_Win handle;
};

Comm::Comm() : table(nullptr), handle(MPI_COMM_NULL) {}
void Datatype::Free() { MPI_Type_free(&handle); }
void Win::Free() { MPI_Win_free(&handle); }

}  // namespace MPI

extern "C" {

// Only MPI::Op::Init uses these two. Its function would need an MPI::Datatype with all its virtual functions.
void ompi_mpi_cxx_op_intercept() {}
void ompi_op_set_cxx_callback(MPI_Op, MPI_User_function*) {
  std::fputs("weft: MPI::Op::Init is of the C++ bindings, which MPI 3.0 removed; use MPI_Op_create\n",
             stderr);
  MPI_Abort(MPI_COMM_WORLD, 1);
}
}
#pragma GCC visibility pop
