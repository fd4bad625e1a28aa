// Queries of datatypes and addresses, and the element counts of a status.

#include "api/body.hpp"
#include "base/checked.hpp"
#include "datatype/constructors.hpp"

namespace weft::api::calls {
namespace {

// A constructor's arguments, split into the arrays of MPI_Type_get_contents, with the constants of the ABI.
struct TypeContents {
  explicit TypeContents(const Datatype& type);

  int combiner = abi.combiner_named;
  std::vector<Size> integers, addresses, large_counts;
  std::vector<TypeRef> types;
};

int combiner_constant(Combiner combiner) {
  const int constants[] = {abi.combiner_named,    abi.combiner_dup,           abi.combiner_contiguous,
                           abi.combiner_vector,   abi.combiner_hvector,       abi.combiner_indexed,
                           abi.combiner_hindexed, abi.combiner_indexed_block, abi.combiner_hindexed_block,
                           abi.combiner_struct,   abi.combiner_subarray,      abi.combiner_darray,
                           abi.combiner_f90_real, abi.combiner_f90_complex,   abi.combiner_f90_integer,
                           abi.combiner_resized};
  return constants[static_cast<int>(combiner)];
}

std::vector<Size> numbers_in_abi(const ConstructorCall& constructor) {
  std::vector<Size> numbers = constructor.numbers;
  if (constructor.combiner == Combiner::subarray || constructor.combiner == Combiner::darray)
    numbers.back() = types::Order(numbers.back()) == types::Order::c ? abi.order_c : abi.order_fortran;
  if (constructor.combiner == Combiner::darray) {
    const int kinds[] = {abi.distribute_none, abi.distribute_block, abi.distribute_cyclic};
    const Size dimensions = numbers[2];
    for (Size at = 3 + dimensions; at < 3 + 2 * dimensions; ++at) {
      numbers[at] = kinds[numbers[at]];
      if (Size& block = numbers[at + dimensions]; block == ConstructorCall::unspecified)
        block = abi.distribute_dflt_darg;
    }
  }
  if (constructor.combiner == Combiner::f90_real || constructor.combiner == Combiner::f90_complex)
    for (Size& number : numbers)
      if (number == ConstructorCall::unspecified) number = abi.undefined;
  return numbers;
}

// The range of `numbers` that are not ints: addresses or, from a large-count call, large counts.
std::pair<Size, Size> wide_numbers(const ConstructorCall& constructor) {
  const Size all = std::ssize(constructor.numbers);
  if (constructor.has_large_counts) {
    if (constructor.combiner == Combiner::subarray) return {1, all - 1};
    if (constructor.combiner == Combiner::darray) return {3, 3 + constructor.numbers[2]};
    return {0, all};
  }
  switch (constructor.combiner) {
    case Combiner::resized: return {0, all};
    case Combiner::hvector:
    case Combiner::hindexed_block: return {2, all};
    case Combiner::hindexed:
    case Combiner::struct_: return {1 + constructor.numbers[0], all};
    default: return {0, 0};
  }
}

TypeContents::TypeContents(const Datatype& type) {
  const ConstructorCall* constructor = type.constructor();
  if (!constructor) return;
  combiner = combiner_constant(constructor->combiner);
  types = constructor->combiner == Combiner::dup ? std::vector{types::original_of(*constructor)}
                                                 : constructor->types;
  integers = numbers_in_abi(*constructor);
  const auto [first, end] = wide_numbers(*constructor);
  (constructor->has_large_counts ? large_counts : addresses)
      .assign(integers.begin() + first, integers.begin() + end);
  integers.erase(integers.begin() + first, integers.begin() + end);
}

TypeContents small_contents(const Datatype& type) {
  TypeContents contents(type);
  if (!contents.large_counts.empty())
    fail(ErrorClass::type, "datatype was made by a large-count call, so it needs the _c form of this one");
  return contents;
}

void require_capacity(const char* name, Size capacity, std::size_t needed) {
  if (capacity < static_cast<Size>(needed))
    fail(ErrorClass::arg, "{} is {}, but the datatype has {}; MPI_Type_get_envelope tells", name, capacity,
         needed);
}

void write_contents(const TypeContents& contents, std::span<int> integers, OutSizes addresses,
                    OutTypes types) {
  if (contents.combiner == abi.combiner_named)
    fail(ErrorClass::type, "datatype is predefined, and so has no contents");
  require_capacity("max_integers", std::ssize(integers), contents.integers.size());
  require_capacity("max_addresses", addresses.size(), contents.addresses.size());
  require_capacity("max_datatypes", types.size(), contents.types.size());
  for (std::size_t at = 0; at < contents.integers.size(); ++at)
    integers[at] = narrow<int>(contents.integers[at]);
  for (Size at = 0; at < std::ssize(contents.addresses); ++at) addresses[at] = contents.addresses[at];
  for (Size at = 0; at < std::ssize(contents.types); ++at) types[at] = contents.types[at];
}

}  // namespace

void type_size(State&, const Datatype& type, const OutSize& size) { size.set_or_undefined(type.size()); }

void type_get_extent(State&, const Datatype& type, const OutSize& lower_bound, const OutSize& extent) {
  lower_bound = type.lower_bound();
  extent = type.extent();
}

void type_get_true_extent(State&, const Datatype& type, const OutSize& lower_bound, const OutSize& extent) {
  lower_bound = type.true_lower_bound();
  extent = type.true_extent();
}

void type_extent(State&, const Datatype& type, const OutSize& extent) { extent = type.extent(); }
void type_lb(State&, const Datatype& type, const OutSize& bound) { bound = type.lower_bound(); }
void type_ub(State&, const Datatype& type, const OutSize& bound) {
  bound = type.lower_bound() + type.extent();
}

void type_get_envelope(State&, const Datatype& type, int& integers, int& addresses, int& datatypes,
                       int& combiner) {
  const TypeContents contents = small_contents(type);
  integers = narrow<int>(contents.integers.size());
  addresses = narrow<int>(contents.addresses.size());
  datatypes = narrow<int>(contents.types.size());
  combiner = contents.combiner;
}

void type_get_large_envelope(State&, const Datatype& type, const OutSize& integers, const OutSize& addresses,
                             const OutSize& large_counts, const OutSize& datatypes, int& combiner) {
  const TypeContents contents(type);
  integers = std::ssize(contents.integers);
  addresses = std::ssize(contents.addresses);
  large_counts = std::ssize(contents.large_counts);
  datatypes = std::ssize(contents.types);
  combiner = contents.combiner;
}

void type_get_contents(State&, const Datatype& type, int, int, int, std::span<int> integers,
                       OutSizes addresses, OutTypes types) {
  write_contents(small_contents(type), integers, addresses, types);
}

void type_get_large_contents(State&, const Datatype& type, Size, Size, Size, Size, std::span<int> integers,
                             OutSizes addresses, OutSizes large_counts, OutTypes types) {
  const TypeContents contents(type);
  require_capacity("max_large_counts", large_counts.size(), contents.large_counts.size());
  write_contents(contents, integers, addresses, types);
  for (Size at = 0; at < std::ssize(contents.large_counts); ++at)
    large_counts[at] = contents.large_counts[at];
}

void get_address(State&, const void* location, const OutSize& address) {
  address = reinterpret_cast<Size>(location);
}

Size aint_add(State&, Size base, Size displacement) {
  return static_cast<Size>(static_cast<std::uint64_t>(base) + displacement);
}

Size aint_diff(State&, Size address, Size base) {
  return static_cast<Size>(static_cast<std::uint64_t>(address) - base);
}

void get_count(State&, UserStatus status, const Datatype& type, const OutSize& count) {
  if (status.bytes() == 0)
    count = 0;
  else if (type.size() == 0 || status.bytes() % type.size() != 0)
    count = abi.undefined;
  else
    count.set_or_undefined(status.bytes() / type.size());
}

void get_elements(State&, UserStatus status, const Datatype& type, const OutSize& count) {
  count.set_or_undefined(type.elements_in(status.bytes()).value_or(abi.undefined));
}

void status_set_elements(State&, UserStatus status, const Datatype& type, Size count) {
  status.set_bytes(type.bytes_in(decode::count({count, "count"})));
}

}  // namespace weft::api::calls
