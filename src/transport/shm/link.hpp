// The sending side of the shared-memory transport: this rank's link to one peer.
#pragma once

#include <sys/uio.h>

#include "base/list.hpp"
#include "node/memory.hpp"
#include "transport/shm/bounce_buffers.hpp"
#include "transport/shm/layout.hpp"
#include "transport/shm/ping_pong.hpp"
#include "transport/transport.hpp"

namespace weft::shm {

class ShmLink;

// What all links of one process share.
struct LinkContext {
  NodeMemory& memory;
  const bool may_attach;  // WEFT_SHM_CMA
  const NodePolicy& policy = memory.policy();
  AreaLayout layout{memory.transport_area(), memory.local_count(), policy};
  BounceBufferPool pool{memory.local_index(), layout.bounce_buffers()};
  FinishedTransfers finished{};
  List<ShmLink> blocked{};  // links that have returned Sent::full
  // Links to dead peers whose failure is not reported yet, each with where its claims in the shared ring end.
  std::vector<std::pair<ShmLink*, RingPosition>> dying{};
};

class ShmLink final : public Link, public Hook<> {
 public:
  ShmLink(LinkContext& context, int peer_index, const Limits& link_limits);

  Sent try_send(const Header& header, Bytes payload) override;
  Sent try_send_quietly(const Header& header) override;
  std::byte* reserve(Size size) override;
  void commit(const Header& header, Size size) override;
  bool read(MutableBytes into, std::uint64_t address, const RemoteKey& key, Completion& done) override;
  bool write(Bytes from, std::uint64_t address, const RemoteKey& key, Completion& done) override;

  bool keep_payload() override {
    return std::exchange(buffer_being_read, BounceBuffer::none) != BounceBuffer::none;
  }
  void give_back(Bytes payload) override;
  bool on_peer_died() override;

  // For a blocked link: true if the message that was refused would fit now.
  bool has_space() const;
  void unblock();
  bool has_private_ring() const { return is_private_; }
  // Goes back to the peer's shared ring, unless the private one has no slot left to say so.
  void close_private_ring();
  // False if the ring has no free slot. The link is not blocked by that.
  bool send_control(Control control);

  int peer_index() const { return peer_index_; }
  Size messages_sent() const { return messages_; }
  Size bytes_sent() const { return bytes_; }

  PingPong ping_pong;
  HeldBounceBuffers bounce_buffers;
  BounceBuffer buffer_being_read{};  // during Sink::on_message, the one that holds the payload, if any

 private:
  RingSlot& slot_for(std::uint32_t position);
  void publish(RingSlot& slot, std::uint32_t position, const Header& header, std::uint32_t size);
  void publish_inline(std::uint32_t position, const Header& header, Bytes payload);
  void send_piggybacked(const Header& header, Bytes payload);
  void after_send(Size size);
  Sent send_with_claim(const Header& header, Bytes payload);
  void publish_large(const Header& header, Bytes payload);

  bool is_busy(Size size) const;
  // Claims ring space for a message. On success its position is `claim_`, and a large payload belongs at
  // claimed_space().
  bool claim(Size size);
  std::byte* claimed_space(Size size) const;
  bool would_bounce(Size size) const;
  bool claim_in_ring(Size size) {
    return is_private_ ? claim_in_private_ring(size) : claim_in_shared_ring(size);
  }
  bool claim_in_private_ring(Size size);
  void note_freed(RingPosition freed);
  void rewind_if_empty(Size size);
  bool claim_in_shared_ring(Size size);
  void switch_to_private_ring();
  bool transfer(decltype(::process_vm_readv) copy, MutableBytes local, std::uint64_t address,
                Completion& done);

  Ring* ring_;
  RingPosition next_{};          // in a private ring; the slots count on from one to the next
  std::uint32_t slot_end_ = 0;   // the first slot of the private ring that is not known to be free
  RingSlot* carrier_ = nullptr;  // the latest slot, while a message can still be piggybacked on it
  std::uint64_t carrier_first_word_ = 0, carrier_last_word_ = 0;
  const std::uint16_t sender_;  // this rank's local index + 1
  bool is_private_ = false;
  bool is_quiet_ = false;
  Size messages_ = 0;  // not beside `bytes_`, or the compiler would add to both in a vector, which is slower
  Doorbell::Record& doorbell_;
  Size bytes_ = 0;
  RingPosition freed_{};  // Ring::freed, as last read
  RingPosition claim_{};
  BounceBuffer claimed_buffer_{};
  std::uint32_t capacity_ = shared_capacity;     // of `ring_`
  std::array<std::byte, inline_size> staged_{};  // a small reserved payload, until commit picks its slot
  std::optional<pid_t> attach_pid_;  // looked up at first use; 0 if cross-memory attach cannot reach the peer
  DistanceProbe distance_;
  Size refused_size_ = 0;
  Size busy_since_ = 0;  // only the messages after this many count towards a private ring
  const int peer_index_;
  LinkContext& context_;

 public:
  // What the receiving side knows of the peer. It comes last, to keep the fields of a send together.
  struct {
    bool has_private_ring = false;
    bool is_dead = false;
    Size shared_messages = 0;  // in the shared ring, since the review that is numbered `last_review`
    Size last_review = 0;
  } incoming;
};

}  // namespace weft::shm
