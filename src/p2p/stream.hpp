// Sends part of a buffer of any size as a series of fragments, as fast as the link takes them. Rendezvous
// messages, puts and the replies to gets all use it. Pass it to Peers::send to start.
#pragma once

#include "p2p/peers.hpp"

namespace weft {

class Stream : public Outgoing, public Completion {
 public:
  // True while the link refers to the buffer. Otherwise the owner may point `data` at a copy.
  bool has_zero_copy_fragments() const { return zero_copy_fragments_ > 0; }

 protected:
  struct Sizes {
    Size fragment;          // the most that is copied into one message
    Size zero_copy_min;     // the least that is sent without a copy, where the link can do that
    bool is_alone = false;  // no other stream to the peer is open

    static Sizes whole_messages(const Link& link) { return {link.limits.message, link.limits.message + 1}; }
  };

  // `data` and its memory must stay until on_end.
  Stream(const Buffer& data, Size offset, Size size, Sizes sizes)
      : data_(data), next_(offset), end_(offset + size), sizes_(sizes) {}
  ~Stream() = default;

  // The header of the fragment that begins at this offset in `data`.
  virtual Header header_at(Size offset) const = 0;
  // The buffer is free again, and the stream may be deleted. If a fragment was lost the link has failed, but
  // `failure` may still be null: Sink::on_failure then follows.
  virtual void on_end(const Error* failure, bool is_all_sent) = 0;

  void on_transferred(bool success) override;

 private:
  Sent push(Link& link) override;
  void on_dequeued(const Error* failure) override;
  void end_if_done();

  const Buffer& data_;
  Size next_;
  const Size end_;
  const Sizes sizes_;
  int zero_copy_fragments_ = 0;
  bool is_dequeued_ = false;
  bool has_lost_fragment_ = false;
  const Error* failure_ = nullptr;
};

}  // namespace weft
