#include "datatype/constructors.hpp"

#include "base/checked.hpp"
#include "datatype/builder.hpp"

namespace weft::types {
namespace {

ConstructorCall list_constructor(Combiner combiner, SizeSpan lengths, SizeSpan displacements) {
  ConstructorCall constructor{combiner, {std::ssize(displacements)}};
  for (const SizeSpan numbers : {lengths, displacements})
    constructor.numbers.insert(constructor.numbers.end(), numbers.begin(), numbers.end());
  return constructor;
}

// `lengths` has one entry for each block, or one for all.
TypeRef blocks(Combiner combiner, SizeSpan lengths, SizeSpan displacements, Size unit, const Datatype& old) {
  ConstructorCall constructor = list_constructor(combiner, lengths, displacements);
  constructor.types.emplace_back(&old);
  TypeBuilder builder(std::move(constructor));
  if (lengths.size() == 1) builder.add(old, 0, lengths[0], 0);  // checks the length even if there is no block
  for (std::size_t block = 0; block < displacements.size(); ++block)
    builder.add(old, checked_multiply(displacements[block], unit), lengths[lengths.size() == 1 ? 0 : block]);
  return builder.finish();
}

bool is_duplicate(const Datatype& type) {
  return type.constructor() && type.constructor()->combiner == Combiner::dup;
}

TypeRef duplicate(const Datatype& ancestor, Size skipped, bool is_committed) {
  TypeRef copy = TypeBuilder({Combiner::dup, {}, {TypeRef(&ancestor)}, skipped}).add(ancestor, 0).finish();
  if (is_committed) copy->commit();
  return copy;
}

}  // namespace

TypeRef dup(const Datatype& old) {
  if (!is_duplicate(old) || !is_duplicate(*old.constructor()->types[0]))
    return duplicate(old, 0, old.is_committed());
  return duplicate(*old.constructor()->types[0], old.constructor()->skipped_duplicates + 1,
                   old.is_committed());
}

TypeRef original_of(const ConstructorCall& constructor) {
  const TypeRef& ancestor = constructor.types[0];
  if (constructor.skipped_duplicates == 0) return ancestor;
  return duplicate(*ancestor, constructor.skipped_duplicates - 1, ancestor->is_committed());
}

TypeRef contiguous(Size count, const Datatype& old) {
  return TypeBuilder({Combiner::contiguous, {count}, {TypeRef(&old)}})
      .add(old, 0, 1, count, old.extent())
      .finish();
}

TypeRef vector(Size count, Size length, Size stride, const Datatype& old) {
  return TypeBuilder({Combiner::vector, {count, length, stride}, {TypeRef(&old)}})
      .add(old, 0, length, count, count > 1 ? checked_multiply(stride, old.extent()) : 0)
      .finish();
}

TypeRef hvector(Size count, Size length, Size byte_stride, const Datatype& old) {
  return TypeBuilder({Combiner::hvector, {count, length, byte_stride}, {TypeRef(&old)}})
      .add(old, 0, length, count, byte_stride)
      .finish();
}

TypeRef indexed(SizeSpan lengths, SizeSpan displacements, const Datatype& old) {
  return blocks(Combiner::indexed, lengths, displacements, old.extent(), old);
}

TypeRef hindexed(SizeSpan lengths, SizeSpan byte_displacements, const Datatype& old) {
  return blocks(Combiner::hindexed, lengths, byte_displacements, 1, old);
}

TypeRef indexed_block(Size length, SizeSpan displacements, const Datatype& old) {
  return blocks(Combiner::indexed_block, {&length, 1}, displacements, old.extent(), old);
}

TypeRef hindexed_block(Size length, SizeSpan byte_displacements, const Datatype& old) {
  return blocks(Combiner::hindexed_block, {&length, 1}, byte_displacements, 1, old);
}

TypeRef structure(SizeSpan lengths, SizeSpan byte_displacements, std::span<const Datatype* const> members) {
  ConstructorCall constructor = list_constructor(Combiner::struct_, lengths, byte_displacements);
  for (const Datatype* member : members) constructor.types.emplace_back(member);
  TypeBuilder builder(std::move(constructor));
  for (std::size_t member = 0; member < members.size(); ++member)
    builder.add(*members[member], byte_displacements[member], lengths[member]);
  return builder.pad().finish();
}

TypeRef resized(const Datatype& old, Size lower_bound, Size extent) {
  return TypeBuilder({Combiner::resized, {lower_bound, extent}, {TypeRef(&old)}})
      .add(old, 0)
      .resize(lower_bound, extent)
      .finish();
}

TypeRef remake(const ConstructorCall& constructor, std::span<const Datatype* const> olds) {
  const SizeSpan numbers = constructor.numbers;
  // The `index`th of the arrays that follow the count at `count_at`.
  const auto array = [&](Size index, Size count_at = 0) {
    return numbers.subspan(count_at + 1 + index * numbers[count_at], numbers[count_at]);
  };
  switch (constructor.combiner) {
    case Combiner::contiguous: return contiguous(numbers[0], *olds[0]);
    case Combiner::vector: return vector(numbers[0], numbers[1], numbers[2], *olds[0]);
    case Combiner::hvector: return hvector(numbers[0], numbers[1], numbers[2], *olds[0]);
    case Combiner::indexed: return indexed(array(0), array(1), *olds[0]);
    case Combiner::hindexed: return hindexed(array(0), array(1), *olds[0]);
    case Combiner::indexed_block: return indexed_block(numbers[1], numbers.subspan(2), *olds[0]);
    case Combiner::hindexed_block: return hindexed_block(numbers[1], numbers.subspan(2), *olds[0]);
    case Combiner::struct_: return structure(array(0), array(1), olds);
    case Combiner::resized: return resized(*olds[0], numbers[0], numbers[1]);
    case Combiner::subarray: return subarray(array(0), array(1), array(2), Order(numbers.back()), *olds[0]);
    case Combiner::darray: {
      std::vector<Distribution> dimensions;
      for (Size at = 0; at < numbers[2]; ++at) {
        dimensions.push_back({Distribution::Kind(array(1, 2)[at]), array(0, 2)[at], array(3, 2)[at]});
        if (array(2, 2)[at] != ConstructorCall::unspecified) dimensions.back().block = array(2, 2)[at];
      }
      return darray(numbers[0], numbers[1], dimensions, Order(numbers.back()), *olds[0]);
    }
    default: return dup(*olds[0]);
  }
}

}  // namespace weft::types
