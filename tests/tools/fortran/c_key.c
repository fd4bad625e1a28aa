// The C part of c_key.f90.
#include <malloc.h>
#include <mpi.h>

// Adds up the values that are deleted.
static int add(MPI_Comm comm, int key, void* value, void* sum) {
  *(MPI_Aint*)sum += *(MPI_Aint*)value;
  return MPI_SUCCESS;
}

void make_key_(int* key, MPI_Aint* sum) { MPI_Comm_create_keyval(MPI_COMM_DUP_FN, add, key, sum); }
int heap_in_use_(void) { return mallinfo().uordblks; }
