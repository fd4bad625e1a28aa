// The OriginEngine's records of the operations that it has started and that have not completed.
#pragma once

#include "base/list.hpp"
#include "base/pool.hpp"
#include "rma/runs.hpp"

namespace weft::rma {

// Counts the pending operations that a request or a call waits for. It starts at one, and its owner
// decrements it after starting the last operation.
class CompletionCounter {
 public:
  void increment() { ++count_; }
  void decrement() {
    assert(count_ > 0);
    if (--count_ == 0) on_zero();
  }
  // An operation has failed. True if the counter's owner will report the error to the user.
  virtual bool take_error(const Error& error) = 0;

 protected:
  ~CompletionCounter() = default;
  virtual void on_zero() = 0;

 private:
  Size count_ = 1;
};

class Channel;
class OriginEngine;

// Part of an access that still uses its origin buffer. Its window and its channel each list it, oldest first.
class PendingOperation : public Pooled, public Hook<OriginEngine>, public Hook<Channel> {
 public:
  PendingOperation(Channel& to, CompletionCounter* given_counter) : channel(to), counter(given_counter) {}
  virtual ~PendingOperation() = default;

  Channel& channel;
  CompletionCounter* const counter;  // null unless a request or a blocking call waits for it
  std::uint64_t serial = 0;          // given when it begins
};

// A request that waits for its reply, which may come in several fragments.
class PendingReply final : public PendingOperation, public Hook<PendingReply> {
 public:
  PendingReply(Channel& to, CompletionCounter* given_counter, const Slice& into, Size copied)
      : PendingOperation(to, given_counter), copied_bytes(copied), rest_(into), type_(into.buffer.type) {}

  std::byte* receive_buffer() const { return rest_.host_bytes().value_or(MutableBytes()).data(); }

  // Stores the next fragment. True once the reply is complete.
  bool take(Bytes fragment) {
    const auto size = static_cast<Size>(fragment.size());
    if (fragment.data() != receive_buffer()) rest_.buffer.copy_in(rest_.offset, fragment.data(), size);
    rest_.offset += size;
    rest_.size -= size;
    return rest_.size == 0;
  }

  const Size copied_bytes;

 private:
  Slice rest_;
  TypeRef type_;
};

// A get that its caller waits for, but only briefly. See OriginEngine::try_quick_get.
struct QuickGet {
  MutableBytes into;
  bool is_done = false;
};

// One window's traffic to one target. The OriginEngine lists it while it has unconfirmed writes, and while it
// has an error to report.
class Channel : public Hook<Channel>, public Hook<Error> {
 public:
  Channel(Peer& to, int target_rank) : peer(to), rank(target_rank) {}

  Peer& peer;
  const int rank;
  List<PendingOperation, Channel> operations;
  List<PendingReply, PendingReply> pending_replies;
  ErrorPtr error;  // the first that no call has reported yet

  // A write asks for an ack if a flush is likely to follow it, which then needs no request of its own.
  enum class Ack : std::uint8_t {
    none,
    confirms_all,  // one is due, and no write or request has followed
    outdated,      // one is due, and is of no use
    awaited,       // one is due, and a flush waits for it in `pending_replies`
  };
  Ack ack = Ack::none;
  bool flushes_each_write = false;  // the last flush that had writes to confirm had just one
  Size writes_since_flush = 0;

  bool awaits_quick_reply = false;  // it comes before all of `pending_replies`
  QuickGet* quick_get = nullptr;    // null once its caller has given up
  bool is_target_in_mpi = false;  // its last answer came from its program, and no quick get has failed since
};

}  // namespace weft::rma
