// The types of a collective's arguments. They hold references to datatypes and operations, which the program
// may free while a call is under way.
#pragma once

#include "base/pool.hpp"
#include "datatype/operation.hpp"

namespace weft::coll {

// MPI_IN_PLACE.
inline constexpr Buffer in_place{nullptr, 0, nullptr};

// MPI_ROOT.
inline constexpr int this_root = -4;

class HeldBuffer : public Buffer {
 public:
  HeldBuffer() = default;
  HeldBuffer(const void* start, Size elements, const Datatype* of)
      : HeldBuffer(Buffer{const_cast<void*>(start), elements, of}) {}
  // Field by field. A copy of the whole would load, with a stall, what the caller has only just stored.
  HeldBuffer(const Buffer& from) : Buffer{from.base, from.count, from.type, from.device}, held_(from.type) {}
  HeldBuffer(HeldBuffer&& other) noexcept
      : Buffer{other.base, other.count, other.type, other.device}, held_(std::move(other.held_)) {}
  HeldBuffer(const HeldBuffer&) = default;
  HeldBuffer& operator=(const HeldBuffer&) = default;
  HeldBuffer& operator=(HeldBuffer&&) = default;

  bool is_in_place() const { return type == nullptr; }

 private:
  TypeRef held_;
};

class HeldOperation : public OperationRef {
 public:
  HeldOperation(const Operation& operation) : OperationRef(&operation) {}
  HeldOperation(OpId id) : HeldOperation(Operation::predefined(id)) {}
};

// One buffer for each rank.
class Blocks {
 public:
  // No blocks: the call is in place, or this rank's argument is not significant.
  Blocks() = default;
  // Blocks like `first`, one after the other.
  static Blocks uniform(const Buffer& first) { return {first, first.count}; }
  // The same block for every rank.
  static Blocks repeated(const Buffer& only) { return {only, 0}; }

  // Space for blocks that differ, to be appended in the order of the ranks.
  Blocks(Pool& pool, int ranks) : listed_(PoolAllocator<HeldBuffer>{&pool}) { listed_.reserve(ranks); }
  void append(const Buffer& block) { listed_.emplace_back(block); }

  bool is_in_place() const { return listed_.empty() && first_.is_in_place(); }
  Buffer operator[](int rank) const {
    if (!listed_.empty()) return listed_[rank];
    return first_.elements(rank * stride_, first_.count);
  }

 private:
  Blocks(const Buffer& first, Size stride) : first_(first), stride_(stride) {}

  HeldBuffer first_ = in_place;
  Size stride_ = 0;
  std::vector<HeldBuffer, PoolAllocator<HeldBuffer>> listed_;
};

// An argument with a block for each rank: the first block in a plain call, or the list in a v form.
inline Blocks blocks_of(const Buffer& first) { return Blocks::uniform(first); }
inline const Blocks& blocks_of(const Blocks& listed) { return listed; }

// What `rank` sends in a gather or allgather. In place, that is its own block of the result.
template <class Gathering>
Buffer own_block(const Gathering& call, int rank) {
  return call.send.is_in_place() ? blocks_of(call.receive)[rank] : static_cast<const Buffer&>(call.send);
}

}  // namespace weft::coll
