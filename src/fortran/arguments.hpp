// Converts Fortran's integers, handles and special addresses for the C calls. This folder uses mpi.h and
// nothing else of Weft, and is compiled once for each ABI.
#pragma once

#pragma GCC visibility push(default)
#include <mpi.h>
#pragma GCC visibility pop

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>

// Weak, so that a tool or a program may define the name itself.
#define WEFT_ALIAS(name, original) [[gnu::weak, gnu::alias(#original)]] decltype(original) name;

namespace weft::fortran {

template <class C>
C from_number(std::intptr_t value) {
  if constexpr (std::is_pointer_v<C>)
    return reinterpret_cast<C>(value);
  else
    return static_cast<C>(value);
}

// widen() converts a handle or an integer to C, and narrow() to Fortran. It is the same number in both
// languages, but for Open MPI's predefined handles.
template <class C>
C widen(int value) {
  return from_number<C>(value);
}

template <class C>
int narrow(C value) {
  if constexpr (std::is_pointer_v<C>)
    return static_cast<int>(reinterpret_cast<std::intptr_t>(value));
  else
    return static_cast<int>(value);
}

#ifdef OPEN_MPI
#define WEFT_CONVERSIONS(C, Kind)    \
  template <>                        \
  inline C widen<C>(int value) {     \
    return PMPI_##Kind##_f2c(value); \
  }                                  \
  template <>                        \
  inline int narrow<C>(C value) {    \
    return PMPI_##Kind##_c2f(value); \
  }

WEFT_CONVERSIONS(MPI_Comm, Comm)
WEFT_CONVERSIONS(MPI_Group, Group)
WEFT_CONVERSIONS(MPI_Datatype, Type)
WEFT_CONVERSIONS(MPI_Op, Op)
WEFT_CONVERSIONS(MPI_Win, Win)
WEFT_CONVERSIONS(MPI_File, File)
WEFT_CONVERSIONS(MPI_Session, Session)
WEFT_CONVERSIONS(MPI_Info, Info)
WEFT_CONVERSIONS(MPI_Errhandler, Errhandler)
WEFT_CONVERSIONS(MPI_Request, Request)
WEFT_CONVERSIONS(MPI_Message, Message)
#endif

// A C variable that stands in for a Fortran integer, and is copied back at the end of the full expression. An
// input may be a constant, so it is copied back only if it has changed. An output is never read.
template <class C, bool is_input>
class IntegerProxy {
 public:
  explicit IntegerProxy(int* pointer)
      : pointer_(pointer), initial_(is_input ? widen<C>(*pointer) : from_number<C>(unwritten)) {}
  IntegerProxy(const IntegerProxy&) = delete;
  ~IntegerProxy() {
    if (value_ != initial_) *pointer_ = narrow(value_);
  }

  operator C*() { return &value_; }

 private:
  static constexpr std::intptr_t unwritten = sizeof(C) == sizeof(int) ? INT32_MIN : INT64_MIN;

  int* pointer_;
  const C initial_;
  C value_ = initial_;
};

// A C array that stands in for an array of Fortran integers.
template <class C, bool is_written>
class ArrayProxy {
 public:
  [[gnu::noinline]] ArrayProxy(int* array, MPI_Count length) : array_(array), length_(length) {
    if (length > inline_length) values_ = new C[length];
    for (MPI_Count i = 0; i < length; ++i) values_[i] = widen<C>(array[i]);
  }
  ArrayProxy(const ArrayProxy&) = delete;
  [[gnu::noinline]] ~ArrayProxy() {
    for (MPI_Count i = 0; is_written && i < length_; ++i) array_[i] = narrow(values_[i]);
    if (values_ != inline_values_) delete[] values_;
  }

  operator C*() { return values_; }

 private:
  static constexpr int inline_length = 64;

  int* array_;
  MPI_Count length_;
  C inline_values_[inline_length];
  C* values_ = inline_values_;
};

template <bool is_written>
class ArrayProxy<int, is_written> {
 public:
  ArrayProxy(int* array, MPI_Count) : array_(array) {}
  operator int*() { return array_; }

 private:
  int* array_;
};

// The array descriptor of gfortran, unchanged since GCC 8, or that of flang, which is its CFI_cdesc_t. A
// scalar has rank 0.
struct ArrayDescriptor {
  // flang's type code is never 0. As a part of gfortran's element size it would stand for a terabyte.
  bool is_flangs() const { return flang.type != 0; }
  std::ptrdiff_t element_size() const { return is_flangs() ? flang.element_size : gnu.element_size; }
  int rank() const { return is_flangs() ? flang.rank : gnu.rank; }
  std::ptrdiff_t length(int i) const {
    return is_flangs() ? flang.dimensions[i].length : gnu.dimensions[i].upper - gnu.dimensions[i].lower + 1;
  }
  // gfortran leaves the span out of some descriptors that have no use for it.
  std::ptrdiff_t byte_stride(int i) const {
    return is_flangs() ? flang.dimensions[i].byte_stride
                       : gnu.dimensions[i].stride * std::max(gnu.span, gnu.element_size);
  }

  struct Gnu {
    std::ptrdiff_t offset, element_size;
    int version;
    signed char rank, type;
    short attribute;
    std::ptrdiff_t span;  // the unit of strides
    struct {
      std::ptrdiff_t stride, lower, upper;
    } dimensions[15];
  };
  struct Flang {
    std::ptrdiff_t element_size;
    int version;
    signed char rank, type, attribute, flags;
    struct {
      std::ptrdiff_t lower, length, byte_stride;
    } dimensions[15];
  };

  void* base;
  union {
    Gnu gnu;
    Flang flang;
  };
};

// Each maps Fortran's special addresses, such as MPI_IN_PLACE, to C's, and leaves others unchanged.
void* as_buffer(void* address);
MPI_Status* as_status(int* status);
int* as_weights(int* weights);
int* as_errcodes(int* codes);
bool is_no_arguments(const char* strings);

// Replaces C's MPI_BUFFER_AUTOMATIC, which MPI_Buffer_detach has stored at `pointer`, by Fortran's.
void translate_automatic_buffer(void* pointer);

// Makes the indices that MPI_Waitany and the like return 1-based. `count` is null for a single index.
void count_from_one(int code, int* indices, const int* count);

// These find the lengths of arrays that must be converted, where the call has no argument for the length.
enum class Neighbors { send, receive };
int neighbor_count(int comm, Neighbors side);
int peer_count(int comm, void* buffer);
inline int peer_count(int comm, const ArrayDescriptor* buffer) { return peer_count(comm, buffer->base); }
int at_root(int count, int root, int comm);

}  // namespace weft::fortran
