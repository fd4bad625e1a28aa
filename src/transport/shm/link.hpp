// The writing end: this rank's way into one peer's mailbox.
#pragma once

#include "base/list.hpp"
#include "node/memory.hpp"
#include "transport/finished_transfers.hpp"
#include "transport/shm/cross_memory.hpp"
#include "transport/shm/mailbox.hpp"
#include "transport/shm/shuttle.hpp"

namespace weft::shm {

class ShmLink;

// What all links of one process share.
struct Node {
  NodeMemory& memory;
  const NodePolicy& policy;
  Mailboxes mailboxes;
  const bool may_attach;  // WEFT_SHM_CMA
  CrateStock stock;
  FinishedTransfers finished;
  List<ShmLink> blocked;  // links that have said `full`
};

class ShmLink final : public Link, public Hook<> {
 public:
  ShmLink(Node& node, int peer_index, const Limits& offered);

  Sent try_send(const Header& header, Bytes payload) override;
  std::byte* reserve(Size size) override;
  void commit(const Header& header, Size size) override;
  bool read(MutableBytes into, std::uint64_t address, const RemoteKey& key, Completion& done) override;
  bool write(Bytes from, std::uint64_t address, const RemoteKey& key, Completion& done) override;

  bool reads_best_while_sending(Size size) override;
  bool keep_payload() override { return std::exchange(crate_being_read, Crate::none) != Crate::none; }
  void give_back(Bytes payload) override;

  // For a blocked link: is there room now for what was refused?
  bool has_room() const;
  void unblock();
  bool has_private_ring() const { return is_private_; }

  int peer_index() const { return peer_index_; }
  Size messages_sent() const { return messages_; }
  Size bytes_sent() const { return bytes_; }

  Shuttle shuttle;
  Crates crates;
  Crate crate_being_read{};

 private:
  Slot& slot_for(std::uint32_t position);
  void publish(Slot& slot, std::uint32_t position, const Header& header, std::uint32_t size);
  void publish_inline(std::uint32_t position, const Header& header, Bytes payload);
  void ride(const Header& header, Bytes payload);
  void count(Size size);
  bool is_far_for(Size size);
  Sent send_with_claim(const Header& header, Bytes payload);
  void publish_bulk(const Header& header, Bytes payload);

  bool is_busy(Size size) const;
  // On success the message's place is `claim_`, and that of a large payload `claimed_room`.
  bool claim(Size size);
  std::byte* claimed_room(Size size) const;
  bool would_crate(Size size) const;
  bool claim_in_private_ring(Size size);
  void note_freed(Position freed);
  void rewind_if_empty(Size size);
  bool claim_in_inbox(Size size);
  void move_to_private_ring();
  bool transfer(CopyDirection direction, MutableBytes local, std::uint64_t address, Completion& done);

  Ring* ring_;
  Position next_{};             // in a private ring
  std::uint32_t slot_end_ = 0;  // the first position there that is not known to be free
  Slot* host_ = nullptr;        // the latest slot, while it has room for a rider
  std::uint64_t host_first_word_ = 0, host_last_word_ = 0;
  const std::uint16_t sender_;  // for stamps
  bool is_private_ = false;
  bool may_move_ = true;
  Doorbell::Record& doorbell_;
  Size messages_ = 0;
  Size bytes_ = 0;
  Position freed_{};  // as last seen
  Position claim_{};
  Crate claimed_crate_{};
  std::array<std::byte, inline_size> staged_{};  // a reserved payload, until it is known which slot it gets
  std::optional<pid_t> attach_pid_;  // looked up at first use; 0 if cross-memory attach cannot reach the peer
  DistanceProbe& distance_;
  Size refused_size_ = 0;
  const int peer_index_;
  Node& node_;
};

}  // namespace weft::shm
