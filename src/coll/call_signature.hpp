// The signature of a collective call is what its ranks must agree on. Every message and every control slot
// carries it, packed into 32 bits, so that the receiver can detect a mismatch.
#pragma once

#include <array>
#include <exception>
#include <string>

#include "datatype/operation.hpp"

namespace weft::coll {

// clang-format off
enum class Kind : std::uint8_t {
  barrier, broadcast, gather, gatherv, scatter, scatterv, allgather, allgatherv, alltoall, alltoallv,
  reduce, allreduce, reduce_scatter, scan, exscan, neighbors, constructor, persistent_init, composite,
};
// clang-format on

// True for the calls in which a receive buffer may be larger than the block that is sent to it.
constexpr bool only_moves_data(Kind kind) {
  return (kind > Kind::barrier && kind < Kind::reduce) || kind == Kind::neighbors;
}
constexpr bool reduces(Kind kind) { return kind >= Kind::reduce && kind <= Kind::exscan; }

const char* name_of(Kind kind);

struct CallSignature {
  static constexpr int no_root = -1;

  Kind kind = Kind::barrier;
  OpId op = OpId::no_op;
  int root = no_root;
  Size bytes = 0;  // compared only in reductions; 0 in the v forms

  // "MPI_Reduce (root 2, MPI_SUM, 80 bytes)"
  std::string describe() const;
};

// From the lowest bit up: kind (5 bits), operation (4), root (9), a hash of the size (7), and a hash of the
// team's earlier calls (7). The last exposes a mismatch in which no rank received from one that disagreed,
// such as a broadcast with two roots.
struct PackedSignature {
  // A flag takes the place of the operation. Only `failed` occurs in reductions, and it equals no OpId.
  enum class Flag : std::uint8_t {
    size_header,  // the message holds only the size of the data that follows
    fall_back,    // the sender has left the algorithm; see fallback.cpp
    failed = 15,  // the call has failed at the sender, so the data is not valid
  };
  static constexpr int root_limit = 512;

  Kind kind() const { return static_cast<Kind>(bits & 31); }
  OpId op() const { return static_cast<OpId>(bits >> 5 & 15); }
  int root() const { return static_cast<int>((bits >> 9) % root_limit); }  // modulo root_limit
  std::uint32_t size_hash() const { return bits >> 18 & 127; }             // of a reduction

  bool has(Flag flag) const { return static_cast<Flag>(op()) == flag; }
  PackedSignature with(Flag flag) const { return {(bits & ~(15U << 5)) | static_cast<unsigned>(flag) << 5}; }
  // An allgather or all-to-all may use the bits of the root and the size for a digest of all its sizes.
  std::uint32_t digest() const { return bits >> 9 & 0xffff; }
  PackedSignature with_digest(std::uint32_t value) const { return {(bits & ~(0xffffU << 9)) | value << 9}; }

  std::uint32_t bits;
};

// The state of the collective call that a rank is in.
struct ActiveCall {
  // In a catch block: keeps the exception for the end of the call. The algorithm runs on, so that the ranks
  // stay in step, but all that this rank sends from here on has the `failed` flag.
  void defer_exception() noexcept;
  // out = left op right. An exception from a user's operation is deferred.
  void apply(const Operation& op, const Buffer& left, const Buffer& right, const Buffer& out) noexcept {
    try {
      if (!deferred) op.apply(left, right, out);
    } catch (...) {
      defer_exception_of_operation();
    }
  }
  void defer_exception_of_operation() noexcept;

  CallSignature signature;
  int sequence;          // the number of the call on its team, and the tag of its messages
  std::uint32_t packed;  // the bits of a PackedSignature
  std::exception_ptr deferred = nullptr;
};

// A team's collective calls so far.
class CallLog {
 public:
  ActiveCall begin(const CallSignature& call) {
    const auto bits = [](auto value) { return static_cast<std::uint64_t>(value); };
    const std::uint64_t shape = bits(call.kind) | bits(call.op) << 5 | bits(call.root) << 9;
    const std::uint64_t size_hash = call.op == OpId::no_op ? 0 : bits(call.bytes) * spread >> 57;
    const std::uint64_t packed = (shape & 0x3ffff) | size_hash << 18 | (history_ >> 57) << 25;
    history_ = (history_ + shape + 1) * spread;
    recent_[count_ % recent_.size()] = call;
    return {call, static_cast<int>(count_++ & INT32_MAX), static_cast<std::uint32_t>(packed)};
  }

  std::uint64_t count() const { return count_; }
  // Age 0 is the latest call. Null for a call that is too old to be remembered.
  const CallSignature* recent(std::uint64_t age) const {
    return age < count_ && age < recent_.size() ? &recent_[(count_ - 1 - age) % recent_.size()] : nullptr;
  }

  // The call whose messages have this tag.
  const CallSignature* with_tag(int tag) const { return recent((count_ - 1 - tag) & INT32_MAX); }
  // A hash of the kinds, roots and operations of all calls so far.
  std::uint64_t history() const { return history_; }

  // Set when a mismatch has been reported, after which differing histories are not reported again.
  bool has_diverged = false;
  bool has_warned = false;

 private:
  static constexpr std::uint64_t spread = 0x9e3779b97f4a7c15U;

  std::uint64_t count_ = 0;
  std::uint64_t history_ = 0;
  std::array<CallSignature, 4> recent_;
};

}  // namespace weft::coll
