// The parts that the arguments of collectives are made of. They keep datatypes and operations alive, which
// the program may free while a call is under way.
#pragma once

#include <vector>

#include "base/pool.hpp"
#include "datatype/buffer.hpp"
#include "datatype/operation.hpp"

namespace weft::coll {

// In place of a send buffer, or of the receive buffer at the root of a scatter.
inline constexpr Buffer in_place{nullptr, 0, nullptr};

// On an intercommunicator, the root names itself so; the others of its group name `no_process`.
inline constexpr int this_root = -4;

class HeldBuffer : public Buffer {
 public:
  HeldBuffer() = default;
  HeldBuffer(const Buffer& buffer) : Buffer(buffer), held_(buffer.type) {}
  HeldBuffer(const void* start, Size elements, const Datatype* of)
      : HeldBuffer(Buffer{const_cast<void*>(start), elements, of}) {}

  bool is_in_place() const { return type == nullptr; }

 private:
  TypeRef held_;
};

class HeldOperation : public OperationRef {
 public:
  HeldOperation(const Operation& operation) : OperationRef(&operation) {}
  HeldOperation(OpId id) : HeldOperation(Operation::predefined(id)) {}
};

// `count` elements of `buffer`, from element `first` on.
inline Buffer part_of(const Buffer& buffer, Size first, Size count) {
  return {Buffer::displace(buffer.base, first * buffer.type->extent()), count, buffer.type};
}

// One buffer for each rank.
class Blocks {
 public:
  // None: in place, or not significant on this rank.
  Blocks() = default;
  // Like `first`, one after the other.
  static Blocks uniform(const Buffer& first) { return {first, first.count}; }
  // The same for every rank.
  static Blocks repeated(const Buffer& only) { return {only, 0}; }

  // Room for a list of unlike blocks, to be appended in the order of the ranks.
  Blocks(Pool& pool, int ranks) : listed_(PoolAllocator<HeldBuffer>{&pool}) { listed_.reserve(ranks); }
  void append(const Buffer& block) { listed_.emplace_back(block); }

  bool is_in_place() const { return listed_.empty() && first_.is_in_place(); }
  Buffer operator[](int rank) const {
    if (!listed_.empty()) return listed_[rank];
    return part_of(first_, rank * stride_, first_.count);
  }

 private:
  Blocks(const Buffer& first, Size stride) : first_(first), stride_(stride) {}

  HeldBuffer first_ = in_place;
  Size stride_ = 0;
  std::vector<HeldBuffer, PoolAllocator<HeldBuffer>> listed_;
};

}  // namespace weft::coll
