// Type signatures, hashed so that one of any length can be built from its parts and sent in a few words.
//
// Scalars are compared by representation and not by name, so MPI_INT matches MPI_INT32_T and MPI_INTEGER, and
// a complex number matches two reals. MPI_BYTE and MPI_PACKED match anything.
#pragma once

#include <optional>
#include <string>

#include "check/reporter.hpp"
#include "datatype/datatype.hpp"

namespace weft::check {

// A number in memory, as a datatype or the debug information describes it.
struct Scalar {
  enum class Sign : std::uint8_t { either, is_signed, is_unsigned };

  // Nothing for a datatype of single bytes, which programs use for raw memory.
  static std::optional<Scalar> of(const Datatype& basic);

  bool is_real;
  Size size;
  Sign sign = Sign::either;
};

// The predefined scalar type that holds this packed byte of an element, and the byte at which it begins.
std::pair<const Datatype*, Size> scalar_at(const Datatype& type, Size byte);

struct TypeSignature {
  // Of the first `bytes` packed bytes of consecutive elements.
  static TypeSignature of(const Datatype& type, Size bytes);

  TypeSignature then(const TypeSignature& next) const;
  TypeSignature repeated(Size times) const;
  // Fault::types or Fault::signs, unless the two match.
  std::optional<Fault> differs_from(const TypeSignature& other) const;

  std::uint64_t hash = 0;
  std::uint64_t hash_without_signs = 0;
  std::uint64_t power = 1;  // the hash's base, raised to the number of scalars
  std::uint64_t is_untyped = 0;
};

// The type that a buffer is counted in for a comparison: its only predefined type, or else `type` itself.
const Datatype& unit_of(const Datatype& type);
// "MPI_INT", or "{MPI_INT, 2 MPI_DOUBLE}".
std::string words_for(const Datatype& unit);
// "4 MPI_INT", given the words for a unit and its size.
std::string amount_words(Size bytes, const std::string& unit, Size unit_size);
std::string amount_words(Size bytes, const Datatype& type);

}  // namespace weft::check
