// An origin's record of what is under way to targets that it cannot reach by loads and stores.
#pragma once

#include <cstdint>

#include "base/list.hpp"
#include "base/pool.hpp"
#include "datatype/cursor.hpp"
#include "p2p/peers.hpp"
#include "rma/runs.hpp"

namespace weft::rma {

// Counts the errands that something waits for. It starts at one, for whoever adds them.
class Tally {
 public:
  void hold() { ++holds_; }
  void release() {
    if (--holds_ == 0) on_settled();
  }
  // True if the error will reach the user this way.
  virtual bool take_error(const Error& error) = 0;

 protected:
  ~Tally() = default;
  virtual void on_settled() = 0;

 private:
  Size holds_ = 1;
};

class Channel;
class Courier;

// Part of an access whose local memory is still in use. It is listed, oldest first, in its window and in
// its channel.
class Errand : public Pooled, public Hook<Courier>, public Hook<Channel> {
 public:
  Errand(Channel& to, Tally* counted_in, std::uint64_t number)
      : channel(to), tally(counted_in), serial(number) {}
  virtual ~Errand() = default;

  Channel& channel;
  Tally* const tally;  // null if only a flush waits for it
  const std::uint64_t serial;
};

// Waits for an answer, which may come in several messages.
class Question final : public Errand, public Hook<Question> {
 public:
  Question(Channel& to, Tally* counted_in, std::uint64_t number, const Slice& into, Size copied)
      : Errand(to, counted_in, number), copied_bytes(copied), rest_(into), type_(into.buffer.type) {}

  std::byte* receive_buffer() const { return rest_.buffer.is_contiguous() ? rest_.bytes().data() : nullptr; }

  // True once the whole answer is there.
  bool take(Bytes piece) {
    const auto size = static_cast<Size>(piece.size());
    if (piece.data() != receive_buffer()) Cursor(rest_.buffer, rest_.offset).unpack(piece.data(), size);
    rest_.offset += size;
    rest_.size -= size;
    return rest_.size == 0;
  }

  const Size copied_bytes;

 private:
  Slice rest_;
  TypeRef type_;
};

// One window's traffic to one target. It is listed in the window while it has sent writes that no later
// question will confirm.
class Channel : public Hook<Channel>, public Hook<Error> {
 public:
  Channel(Peer& to, int target_rank) : peer(to), rank(target_rank) {}

  Peer& peer;
  const int rank;
  List<Errand, Channel> errands;
  List<Question, Question> questions;
  ErrorPtr error;  // the first that no call has reported yet
};

}  // namespace weft::rma
