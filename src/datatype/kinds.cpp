// Finds the predefined type that fits a description: a Fortran kind, a size, or a value and an index.
#include <cfloat>

#include "base/error.hpp"
#include "datatype/builder.hpp"

namespace weft::types {
namespace {

struct RealKind {
  int precision, range;
  TypeId real, complex;
};

constexpr RealKind real_kinds[] = {
    {FLT_DIG, -FLT_MIN_10_EXP, TypeId::mpi_real4, TypeId::mpi_complex8},
    {DBL_DIG, -DBL_MIN_10_EXP, TypeId::mpi_real8, TypeId::mpi_complex16},
    {LDBL_DIG, -LDBL_MIN_10_EXP, TypeId::mpi_long_double, TypeId::mpi_c_long_double_complex},
    {33, 4931, TypeId::mpi_real16, TypeId::mpi_complex32},
};

constexpr std::pair<int, TypeId> integer_kinds[] = {{2, TypeId::mpi_integer1},
                                                    {4, TypeId::mpi_integer2},
                                                    {9, TypeId::mpi_integer4},
                                                    {18, TypeId::mpi_integer8},
                                                    {38, TypeId::mpi_integer16}};

TypeRef parameterised(Combiner combiner, std::vector<Size> numbers, TypeId id) {
  TypeRef type = TypeBuilder({combiner, std::move(numbers)}).add(Datatype::predefined(id), 0).finish();
  type->commit();
  return type;
}

TypeRef floating_kind(Combiner combiner, std::optional<int> precision, std::optional<int> range) {
  if (!precision && !range) fail(ErrorClass::arg, "p and r cannot both be MPI_UNDEFINED");
  if (precision.value_or(0) >= 0 && range.value_or(0) >= 0)
    for (const RealKind& kind : real_kinds)
      if (precision.value_or(0) <= kind.precision && range.value_or(0) <= kind.range)
        return parameterised(
            combiner,
            {precision.value_or(ConstructorCall::unspecified), range.value_or(ConstructorCall::unspecified)},
            combiner == Combiner::f90_real ? kind.real : kind.complex);
  fail(ErrorClass::arg,
       "no floating-point kind has {} digits and an exponent range of {}; the limits are 33 and 4931",
       precision.value_or(0), range.value_or(0));
}

}  // namespace

TypeRef f90_real(std::optional<int> precision, std::optional<int> range) {
  return floating_kind(Combiner::f90_real, precision, range);
}

TypeRef f90_complex(std::optional<int> precision, std::optional<int> range) {
  return floating_kind(Combiner::f90_complex, precision, range);
}

TypeRef f90_integer(int range) {
  for (const auto& [digits, id] : integer_kinds)
    if (range >= 0 && range <= digits) return parameterised(Combiner::f90_integer, {range}, id);
  fail(ErrorClass::arg, "no integer kind has a range of {} digits; the limit is 38", range);
}

const Datatype& match_size(Family family, Size size) {
  // The sized types come last in each family.
  for (int index = predefined_type_count; index-- > 0;) {
    const Datatype& type = Datatype::predefined(TypeId(index));
    if (facts_of(type.id()).family == family && type.size() == size) return type;
  }
  fail(ErrorClass::arg, "that class has no type of {} bytes", size);
}

const Datatype* value_index(const Datatype& value, const Datatype& index) {
  for (int at = 0; at < predefined_type_count; ++at) {
    const TypeFacts& facts = facts_of(TypeId(at));
    if (facts.family == Family::pair && facts.value == value.id() && facts.index == index.id())
      return &Datatype::predefined(TypeId(at));
  }
  return nullptr;
}

}  // namespace weft::types
