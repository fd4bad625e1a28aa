// The standard's type constructors. Each checks its arguments and fails if a size or a bound leaves 64 bits.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/types.hpp"
#include "datatype/datatype.hpp"

namespace weft {

// clang-format off
enum class Combiner : std::uint8_t {
  named, dup, contiguous, vector, hvector, indexed, hindexed, indexed_block, hindexed_block, struct_,
  subarray, darray, f90_real, f90_complex, f90_integer, resized,
};
// clang-format on

// What MPI_Type_get_contents reports.
struct Recipe {
  // Stands for MPI_UNDEFINED and for the default block of a distribution.
  static constexpr Size unspecified = -1;

  Combiner combiner = Combiner::named;
  // The other arguments of the standard's call, in its order, with enumerations as they are numbered here.
  std::vector<Size> numbers;
  std::vector<TypeRef> types;
  // Of a duplicate: how many more duplicates lay between it and types[0]. They are not kept, so that a
  // program that duplicates again and again needs no more memory.
  Size skipped_duplicates = 0;
  // api/ notes here that it was the large-count form of the call.
  mutable bool has_large_counts = false;
};

namespace types {

using Sizes = std::span<const Size>;

TypeRef dup(const Datatype&);
// The type that was duplicated, made again if it was skipped.
TypeRef original_of(const Recipe& duplicate);
TypeRef contiguous(Size count, const Datatype&);
TypeRef vector(Size count, Size length, Size stride, const Datatype&);
TypeRef hvector(Size count, Size length, Size byte_stride, const Datatype&);
TypeRef indexed(Sizes lengths, Sizes displacements, const Datatype&);
TypeRef hindexed(Sizes lengths, Sizes byte_displacements, const Datatype&);
TypeRef indexed_block(Size length, Sizes displacements, const Datatype&);
TypeRef hindexed_block(Size length, Sizes byte_displacements, const Datatype&);
TypeRef structure(Sizes lengths, Sizes byte_displacements, std::span<const Datatype* const>);
TypeRef resized(const Datatype&, Size lower_bound, Size extent);

enum class Order { c, fortran };

TypeRef subarray(Sizes sizes, Sizes subsizes, Sizes starts, Order, const Datatype&);

struct Distribution {
  enum class Kind { none, block, cyclic };
  Kind kind;
  Size size;
  Size processes;
  std::optional<Size> block;  // nothing for the default
};

TypeRef darray(Size processes, Size rank, std::span<const Distribution>, Order, const Datatype&);

// Follows `recipe` again with other types in the places of its own.
TypeRef remake(const Recipe& recipe, std::span<const Datatype* const>);

// Fortran's selected_real_kind and selected_int_kind.
TypeRef f90_real(std::optional<int> precision, std::optional<int> range);
TypeRef f90_complex(std::optional<int> precision, std::optional<int> range);
TypeRef f90_integer(int range);

// The sized Fortran type of a family: fortran_integer, real, complex or logical.
const Datatype& match_size(Family, Size size);
// The pair type for MPI_MINLOC and MPI_MAXLOC, or null if there is none.
const Datatype* value_index(const Datatype& value, const Datatype& index);

}  // namespace types
}  // namespace weft
