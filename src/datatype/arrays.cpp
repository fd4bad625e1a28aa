// Subarrays and distributed arrays. Both are built one dimension at a time, from the one that varies fastest.
// A "row" is the type built so far, and each dimension selects some of its rows.
#include <algorithm>

#include "base/checked.hpp"
#include "datatype/builder.hpp"

namespace weft::types {
namespace {

// Out of `size` rows, the blocks of `length` rows that start at `first`, `first + period` and so on.
struct Selection {
  Size size, first, length, period;
};

TypeRef select_rows(ConstructorCall constructor, const Selection& rows, const Datatype& row) {
  const Size extent = checked_multiply(rows.size, row.extent());
  TypeBuilder builder(std::move(constructor));
  if (rows.first < rows.size) {
    const Size periods = (rows.size - rows.first) / rows.period;
    const Size rest = (rows.size - rows.first) % rows.period;
    const Size whole = periods + (rest >= rows.length ? 1 : 0);
    builder.add(row, rows.first * row.extent(), rows.length, whole,
                whole > 1 ? rows.period * row.extent() : 0);
    if (rest < rows.length) builder.add(row, (rows.size - rest) * row.extent(), rest);
  }
  return builder.resize(0, extent).finish();
}

TypeRef select_array(ConstructorCall constructor, std::vector<Selection> dimensions, Order order,
                     const Datatype& old) {
  if (dimensions.empty()) fail(ErrorClass::dims, "an array needs at least one dimension");
  if (order == Order::c) std::reverse(dimensions.begin(), dimensions.end());
  constructor.numbers.push_back(static_cast<Size>(order));
  constructor.types.emplace_back(&old);
  TypeRef row(&old);
  for (std::size_t inner = 0; inner + 1 < dimensions.size(); ++inner)
    row = select_rows({}, dimensions[inner], *row);
  return select_rows(std::move(constructor), dimensions.back(), *row);
}

Selection share_of(const Distribution& dimension, Size coordinate, std::size_t index) {
  if (dimension.kind == Distribution::Kind::none || dimension.size == 0)
    return {dimension.size, 0, dimension.size, std::max<Size>(dimension.size, 1)};
  const bool is_block = dimension.kind == Distribution::Kind::block;
  const Size even_share = (dimension.size - 1) / dimension.processes + 1;
  const Size length = dimension.block.value_or(is_block ? even_share : 1);
  if (length < 1)
    fail(ErrorClass::arg, "the block size of dimension {} is {}; it must be positive", index, length);
  if (is_block && length < even_share)
    fail(ErrorClass::arg, "{} blocks of {} do not cover the {} elements of dimension {}", dimension.processes,
         length, dimension.size, index);
  const Size period = checked_multiply(length, dimension.processes);
  return {dimension.size, coordinate * length, length, period};
}

ConstructorCall darray_constructor(Size processes, Size rank, std::span<const Distribution> dimensions) {
  ConstructorCall constructor{Combiner::darray, {processes, rank, std::ssize(dimensions)}};
  for (const Distribution& each : dimensions) constructor.numbers.push_back(each.size);
  for (const Distribution& each : dimensions) constructor.numbers.push_back(static_cast<Size>(each.kind));
  for (const Distribution& each : dimensions)
    constructor.numbers.push_back(each.block.value_or(ConstructorCall::unspecified));
  for (const Distribution& each : dimensions) constructor.numbers.push_back(each.processes);
  return constructor;
}

}  // namespace

TypeRef subarray(SizeSpan sizes, SizeSpan subsizes, SizeSpan starts, Order order, const Datatype& old) {
  std::vector<Selection> dimensions;
  for (std::size_t at = 0; at < sizes.size(); ++at) {
    if (sizes[at] < 0 || subsizes[at] < 0 || starts[at] < 0 || subsizes[at] > sizes[at] - starts[at])
      fail(ErrorClass::arg, "in dimension {}, {} elements from index {} do not lie within the array's {}", at,
           subsizes[at], starts[at], sizes[at]);
    dimensions.push_back({sizes[at], starts[at], subsizes[at], std::max<Size>(sizes[at], 1)});
  }
  ConstructorCall constructor{Combiner::subarray, {std::ssize(sizes)}};
  for (const SizeSpan numbers : {sizes, subsizes, starts})
    constructor.numbers.insert(constructor.numbers.end(), numbers.begin(), numbers.end());
  return select_array(std::move(constructor), std::move(dimensions), order, old);
}

TypeRef darray(Size processes, Size rank, std::span<const Distribution> dimensions, Order order,
               const Datatype& old) {
  if (processes < 1) fail(ErrorClass::arg, "size is {}; it must be positive", processes);
  if (rank < 0 || rank >= processes)
    fail(ErrorClass::rank, "rank is {}, but the process grid has ranks 0 to {}", rank, processes - 1);
  std::vector<Selection> selections(dimensions.size());
  Size grid = 1;
  // The process grid is in row-major order, whatever the order of the array.
  for (std::size_t at = dimensions.size(); at-- > 0;) {
    const Distribution& dimension = dimensions[at];
    if (dimension.size < 0 || dimension.processes < 1)
      fail(ErrorClass::arg, "dimension {} has {} elements and {} processes", at, dimension.size,
           dimension.processes);
    if (dimension.kind == Distribution::Kind::none && dimension.processes != 1)
      fail(ErrorClass::arg, "dimension {} is not distributed, so it needs 1 process, not {}", at,
           dimension.processes);
    selections[at] = share_of(dimension, rank / grid % dimension.processes, at);
    grid = checked_multiply(grid, dimension.processes);
  }
  if (!dimensions.empty() && grid != processes)
    fail(ErrorClass::arg, "the process grid has {} places, but size is {}", grid, processes);
  return select_array(darray_constructor(processes, rank, dimensions), std::move(selections), order, old);
}

}  // namespace weft::types
