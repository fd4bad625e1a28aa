// Attributes, and the C functions through which the library calls the user's Fortran procedures.
#pragma once

#include <array>
#include <bit>
#include <cstring>

#include "fortran/arguments.hpp"

namespace weft::fortran {

using Procedure = void (*)();

// Fortran reads a C handle's first four bytes as its integer, and C may read an int from a boxed attribute.
static_assert(std::endian::native == std::endian::little);

template <class Function>
Function* as_c_function(Procedure procedure) {
  return reinterpret_cast<Function*>(procedure);
}

#ifdef OPEN_MPI
extern "C" [[gnu::visibility("default")]] void MPIR_Note_fortran_callback(Procedure procedure);
#endif

// For a procedure that C can call directly, because it takes only addresses. One of them is a handle's.
template <class Function>
Function* with_integer_handles(Procedure procedure) {
#ifdef OPEN_MPI
  MPIR_Note_fortran_callback(procedure);
#endif
  return as_c_function<Function>(procedure);
}

// Calls a Fortran procedure with the arguments and a trailing ierror, and returns the ierror.
template <class... Arguments>
int call(Procedure procedure, Arguments*... arguments) {
  int ierror = MPI_SUCCESS;
  as_c_function<void(Arguments * ..., int*)>(procedure)(arguments..., &ierror);
  return ierror;
}

// The extra_state that the C library gets. The procedures are in the order of the call's arguments.
struct Closure {
  std::array<Procedure, 3> procedures;
  MPI_Aint extra_state;

  bool operator<(const Closure& other) const { return std::memcmp(this, &other, sizeof other) < 0; }
};

// Returns a permanent copy, since this layer cannot tell when a key's last attribute is gone. Equal closures
// share one.
void* intern(const Closure& closure);

// C must see an attribute that Fortran set as a pointer to its value. A "box" is the heap memory that holds
// the value.
void* box(MPI_Aint value);
// Does nothing if `attribute` is not a box.
void drop_box(void* attribute);
bool is_box(void* attribute);
MPI_Aint attribute_value(int key, void* attribute);

// Converts a Fortran attribute key to C.
int as_key(int key);

template <class Handle, class Word>
int copy_attribute(Handle subject, int key, void* state, void* attribute, void* copy, int* is_kept) {
  const auto& closure = *static_cast<const Closure*>(state);
  int handle = narrow(subject);
  const auto value = static_cast<Word>(attribute_value(key, attribute));
  Word extra_state = static_cast<Word>(closure.extra_state), in = value, out = 0;
  const int code = call(closure.procedures[0], &handle, &key, &extra_state, &in, &out, is_kept);
  if (code == MPI_SUCCESS && *is_kept)
    *static_cast<void**>(copy) = out == value && !is_box(attribute) ? attribute : box(out);
  return code;
}

template <class Handle, class Word>
int delete_attribute(Handle subject, int key, void* attribute, void* state) {
  const auto& closure = *static_cast<const Closure*>(state);
  int handle = narrow(subject);
  Word extra_state = static_cast<Word>(closure.extra_state);
  auto value = static_cast<Word>(attribute_value(key, attribute));
  const int code = call(closure.procedures[1], &handle, &key, &value, &extra_state);
  if (code == MPI_SUCCESS) drop_box(attribute);
  return code;
}

bool is_no_conversion(Procedure procedure);

template <class Function, int position>
Function* conversion(Procedure procedure) {
  if (is_no_conversion(procedure)) return nullptr;
  return [](void* user, MPI_Datatype datatype, auto count, void* stored, MPI_Offset offset, void* state) {
    Closure closure = *static_cast<const Closure*>(state);
    int type = narrow(datatype);
    return call(closure.procedures[position], user, &type, &count, stored, &offset, &closure.extra_state);
  };
}

int measure_extent(MPI_Datatype datatype, MPI_Aint* extent, void* state);

// The extra_state of one generalized request; free_request() deletes it.
struct RequestClosure {
  Procedure query, free, cancel;
  MPI_Aint extra_state;
  MPI_Aint* variable;  // the user's variable from which extra_state was read
};

int query_request(void* state, MPI_Status* status);
int free_request(void* state);
int cancel_request(void* state, int is_complete);

}  // namespace weft::fortran
