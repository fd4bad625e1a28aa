// The matcher: the queue of posted receives, and the queue of unexpected messages.
//
// Each queue is a list and a hash index. A search that goes deep into the list moves the whole list into the
// index. So every indexed entry is older than every listed one, and a program that receives in order never
// hashes.
//
// A receive that has matched a send which may yet be revoked is *reserved*, and keeps its place in the queue.
// Who gets the next message that it accepts depends on that outcome. So such a message *suspends* all
// receives: it and those after it count as unexpected, until the Messenger has posted the receives again.
#pragma once

#include <utility>
#include <vector>

#include "base/pool.hpp"
#include "p2p/match_index.hpp"
#include "p2p/request.hpp"

namespace weft {

class Peer;
class RendezvousReceive;

struct PostedReceive : MatchEntry {
  std::int64_t index_order = 0;  // 0 unless indexed
  bool is_reserved = false;
};

class PostedQueue {
 public:
  bool empty() const { return listed_.empty() && index_.empty(); }
  void push(PostedReceive& receive) { listed_.push_back(receive); }
  void remove(PostedReceive& receive);
  void move_to(List<MatchEntry, MatchEntry>& list, FunctionRef<bool(PostedReceive&)> is_wanted);

  // Removes and returns the oldest receive that accepts the message, unless that one is reserved.
  PostedReceive* take(const Pattern& message) noexcept {
    if (index_.empty()) [[likely]] {
      if (listed_.empty()) return nullptr;
      const auto& oldest = static_cast<PostedReceive&>(listed_.front());
      if (oldest.pattern.accepts(message) && !oldest.is_reserved) [[likely]]
        return &static_cast<PostedReceive&>(listed_.pop_front());
    }
    PostedReceive* found = find_or_suspend(message);
    if (found) remove(*found);
    return found;
  }
  // As take, but leaves the receive in the queue.
  PostedReceive* find_or_suspend(Pattern message) noexcept;

  void set_reserved(PostedReceive& receive, bool is_reserved) {
    reserved_count_ += is_reserved - std::exchange(receive.is_reserved, is_reserved);
  }
  // True if a reserved receive would take this unexpected message, were its send revoked.
  bool reserves(const Pattern& message) noexcept { return reserved_count_ > 0 && search(message); }
  void suspend_all() noexcept;

  // The receives that have no match, suspended ones included.
  std::vector<PostedReceive*> all() const;

  List<MatchEntry, MatchEntry> suspended;  // the oldest first; all are younger than those in the queue

 private:
  PostedReceive* search(const Pattern& message) noexcept;
  PostedReceive* find_indexed(const Pattern& message) const;

  List<MatchEntry, MatchEntry> listed_;
  MatchIndex index_;
  std::int64_t last_order_ = 0;
  Size indexed_wildcards_ = 0;
  Size reserved_count_ = 0;
};

// An unexpected message: one that arrived before its receive was posted. A copy of its payload follows it in
// memory, unless the link keeps the payload.
class Message : public MatchEntry {
 public:
  static std::unique_ptr<Message> make(Pool& pool, Peer* from, const Pattern& pattern,
                                       std::uint32_t signature, Bytes payload, bool is_kept = false);
  static void operator delete(void* memory) { Pool::release(memory); }

  Bytes payload() const { return payload_; }
  bool is_kept_by_link() const { return payload_.data() != static_cast<const void*>(this + 1); }
  Status status() const { return {pattern.source, pattern.tag, size, signature}; }

  Peer* sender = nullptr;
  Size size = 0;
  std::uint32_t signature = 0;
  RendezvousReceive* rendezvous = nullptr;  // set for an RTS, which has no payload

 private:
  friend class UnexpectedQueue;

  struct Alias : MatchEntry {
    Message* message = nullptr;
  };

  Message() = default;

  Bytes payload_;
  std::unique_ptr<std::array<Alias, 4>> aliases_;  // while indexed, one for each pattern that accepts it
};

using MessagePtr = std::unique_ptr<Message>;

class UnexpectedQueue {
 public:
  ~UnexpectedQueue();

  bool empty() const { return listed_.empty() && index_.empty(); }
  void push(MessagePtr message) { listed_.push_back(*message.release()); }
  // The oldest message that the receive accepts.
  Message* find(const Pattern& receive) { return empty() ? nullptr : search(receive); }
  MessagePtr take(Message& message);

  std::vector<Message*> all() const;

 private:
  Message* search(const Pattern& receive);
  Message* find_indexed(const Pattern& receive) const;
  void index(Message& message);

  List<MatchEntry, MatchEntry> listed_;
  MatchIndex index_;
};

}  // namespace weft
