// Making and freeing datatypes.

#include "api/body.hpp"
#include "datatype/constructors.hpp"

namespace weft::api::calls {
namespace {

void output_type(const TypeRef& type, OutType out, bool is_large) {
  type->constructor()->has_large_counts = is_large;
  out = type;
}

types::Order array_order(int order) {
  return choose<types::Order>({order, "order"}, ErrorClass::arg,
                              {{abi.order_c, types::Order::c}, {abi.order_fortran, types::Order::fortran}});
}

std::optional<int> unless_equal(int value, int absent) {
  return value == absent ? std::nullopt : std::optional(value);
}

// The types from MPI_Type_create_f90_*. They count as predefined: equal arguments give the same handle, which
// is never freed.
class FortranKinds final : public Subsystem {
 public:
  const Datatype& intern(const TypeRef& type) {
    return *known_.try_emplace({type->constructor()->combiner, type->constructor()->numbers}, type)
                .first->second;
  }

 private:
  std::map<std::pair<Combiner, std::vector<Size>>, TypeRef> known_;
};

}  // namespace

void type_contiguous(State&, Size count, const Datatype& old, OutType out, bool is_large) {
  output_type(types::contiguous(count, old), out, is_large);
}

void type_vector(State&, Size count, Size length, Size stride, const Datatype& old, OutType out,
                 bool is_large) {
  output_type(types::vector(count, length, stride, old), out, is_large);
}

void type_create_hvector(State&, Size count, Size length, Size stride, const Datatype& old, OutType out,
                         bool is_large) {
  output_type(types::hvector(count, length, stride, old), out, is_large);
}

void type_indexed(State&, Size, Counts lengths, Sizes displacements, const Datatype& old, OutType out,
                  bool is_large) {
  output_type(types::indexed(lengths.all(), displacements.all(), old), out, is_large);
}

void type_create_hindexed(State&, Size, Counts lengths, Sizes displacements, const Datatype& old, OutType out,
                          bool is_large) {
  output_type(types::hindexed(lengths.all(), displacements.all(), old), out, is_large);
}

void type_create_indexed_block(State&, Size, Size length, Sizes displacements, const Datatype& old,
                               OutType out, bool is_large) {
  output_type(types::indexed_block(length, displacements.all(), old), out, is_large);
}

void type_create_hindexed_block(State&, Size, Size length, Sizes displacements, const Datatype& old,
                                OutType out, bool is_large) {
  output_type(types::hindexed_block(length, displacements.all(), old), out, is_large);
}

void type_create_struct(State&, Size count, Counts lengths, Sizes displacements, Types members, OutType out,
                        bool is_large) {
  std::vector<const Datatype*> olds;
  for (Size member = 0; member < count; ++member) olds.push_back(&members[member]);
  output_type(types::structure(lengths.all(), displacements.all(), olds), out, is_large);
}

void type_create_subarray(State&, int, Sizes sizes, Sizes subsizes, Sizes starts, int order,
                          const Datatype& old, OutType out, bool is_large) {
  output_type(types::subarray(sizes.all(), subsizes.all(), starts.all(), array_order(order), old), out,
              is_large);
}

void type_create_darray(State&, int processes, int rank, int dimensions, Sizes sizes,
                        std::span<const int> kinds, std::span<const int> blocks, std::span<const int> grid,
                        int order, const Datatype& old, OutType out, bool is_large) {
  using Kind = types::Distribution::Kind;
  std::vector<types::Distribution> distributions;
  for (int at = 0; at < dimensions; ++at) {
    const Kind kind = choose<Kind>({kinds[at], "an entry of array_of_distribs"}, ErrorClass::arg,
                                   {{abi.distribute_none, Kind::none},
                                    {abi.distribute_block, Kind::block},
                                    {abi.distribute_cyclic, Kind::cyclic}});
    distributions.push_back({kind, sizes[at], grid[at], unless_equal(blocks[at], abi.distribute_dflt_darg)});
  }
  output_type(types::darray(processes, rank, distributions, array_order(order), old), out, is_large);
}

void type_create_resized(State&, const Datatype& old, Size lower_bound, Size extent, OutType out,
                         bool is_large) {
  output_type(types::resized(old, lower_bound, extent), out, is_large);
}

void type_dup(State& state, DatatypeObject& old, OutType out) {
  const TypeRef type = types::dup(*old.engine);
  // Attributes first, so that the user gets no handle if copying them fails.
  const ScopedTypeHandle copy(state, *type);
  copy_attributes(state, old, copy.object());
  out = type;
}

void type_commit(State&, InOut<DatatypeObject> type) { type->engine->commit(); }

void type_free(State&, InOut<DatatypeObject> type) {
  const ConstructorCall* constructor = type->engine->constructor();
  if (constructor && constructor->combiner >= Combiner::f90_real &&
      constructor->combiner <= Combiner::f90_integer)
    fail(ErrorClass::type, "datatype stands for a Fortran kind, which is predefined and cannot be freed");
  type.free();
}

void type_create_f90_integer(State& state, int range, OutType out) {
  out = state.subsystem<FortranKinds>().intern(types::f90_integer(range));
}

void type_create_f90_real(State& state, int precision, int range, OutType out) {
  out = state.subsystem<FortranKinds>().intern(
      types::f90_real(unless_equal(precision, abi.undefined), unless_equal(range, abi.undefined)));
}

void type_create_f90_complex(State& state, int precision, int range, OutType out) {
  out = state.subsystem<FortranKinds>().intern(
      types::f90_complex(unless_equal(precision, abi.undefined), unless_equal(range, abi.undefined)));
}

void type_match_size(State&, int type_class, int size, OutType out) {
  const auto family = choose<Family>({type_class, "typeclass"}, ErrorClass::arg,
                                     {{abi.typeclass_integer, Family::fortran_integer},
                                      {abi.typeclass_real, Family::real},
                                      {abi.typeclass_complex, Family::complex}});
  out = types::match_size(family, size);
}

void type_get_value_index(State&, const Datatype& value, const Datatype& index, OutType out) {
  if (const Datatype* pair = types::value_index(value, index)) out = *pair;
}

}  // namespace weft::api::calls
