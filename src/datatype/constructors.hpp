// The standard's type constructors. Each checks its arguments, and fails if a size or a bound overflows.
#pragma once

#include <vector>

#include "datatype/datatype.hpp"

namespace weft {

// clang-format off
enum class Combiner : std::uint8_t {
  named, dup, contiguous, vector, hvector, indexed, hindexed, indexed_block, hindexed_block, struct_,
  subarray, darray, f90_real, f90_complex, f90_integer, resized,
};
// clang-format on

// The call that made a derived datatype, as MPI_Type_get_contents reports it.
struct ConstructorCall {
  // Stands for MPI_UNDEFINED and for the default block of a distribution.
  static constexpr Size unspecified = -1;

  Combiner combiner = Combiner::named;
  // The integer arguments, in the standard's order. Enumerations have this file's values, not the ABI's.
  std::vector<Size> numbers;
  std::vector<TypeRef> types;
  // For MPI_Type_dup: the number of intermediate duplicates between this type and types[0]. They are not
  // kept alive, so a long chain of duplicates takes constant memory.
  Size skipped_duplicates = 0;
  // Set by api/ if the call was the large-count (_c) form.
  mutable bool has_large_counts = false;
};

namespace types {

using SizeSpan = std::span<const Size>;

TypeRef dup(const Datatype&);
// The argument of an MPI_Type_dup call. It is rebuilt if it is one of the `skipped_duplicates`.
TypeRef original_of(const ConstructorCall& duplicate);
TypeRef contiguous(Size count, const Datatype&);
TypeRef vector(Size count, Size length, Size stride, const Datatype&);
TypeRef hvector(Size count, Size length, Size byte_stride, const Datatype&);
TypeRef indexed(SizeSpan lengths, SizeSpan displacements, const Datatype&);
TypeRef hindexed(SizeSpan lengths, SizeSpan byte_displacements, const Datatype&);
TypeRef indexed_block(Size length, SizeSpan displacements, const Datatype&);
TypeRef hindexed_block(Size length, SizeSpan byte_displacements, const Datatype&);
TypeRef structure(SizeSpan lengths, SizeSpan byte_displacements, std::span<const Datatype* const>);
TypeRef resized(const Datatype&, Size lower_bound, Size extent);

enum class Order { c, fortran };

TypeRef subarray(SizeSpan sizes, SizeSpan subsizes, SizeSpan starts, Order, const Datatype&);

struct Distribution {
  enum class Kind { none, block, cyclic };
  Kind kind;
  Size size;
  Size processes;
  std::optional<Size> block;  // nothing for the default
};

TypeRef darray(Size processes, Size rank, std::span<const Distribution>, Order, const Datatype&);

// Repeats a constructor call, with other types in place of `constructor.types`.
TypeRef remake(const ConstructorCall& constructor, std::span<const Datatype* const>);

// The types for Fortran's selected_real_kind and selected_int_kind.
TypeRef f90_real(std::optional<int> precision, std::optional<int> range);
TypeRef f90_complex(std::optional<int> precision, std::optional<int> range);
TypeRef f90_integer(int range);

// The sized Fortran type of a family: fortran_integer, real, complex or logical.
const Datatype& match_size(Family, Size size);
// The pair type for MPI_MINLOC and MPI_MAXLOC, or null if there is none.
const Datatype* value_index(const Datatype& value, const Datatype& index);

}  // namespace types
// In serial.cpp. Appends to `out` what another process needs in order to apply the type's layout.
void serialise(const Datatype&, std::vector<std::byte>& out);

// Returns a committed type with the same layout, extent and basic() (MPI_BYTE for a mixed type). Its size and
// true bounds are computed from the layout, so footprint() can be trusted. Malformed input throws an Error.
TypeRef deserialise(Bytes);

}  // namespace weft
