// The RDMA reads and writes of one link. They are cut into pieces, striped over the lanes so that all end
// together, and held back while a lane or a rail has its limit in flight.
#pragma once

#include <list>

#include "transport/verbs/lane.hpp"

namespace weft::verbs {

class Transfers : NonMovable {
 public:
  Transfers(SharedState& shared, std::deque<Lane>& lanes) : shared_(shared), lanes_(lanes) {}

  void add(bool is_write, MutableBytes local, std::uint64_t remote, const RemoteKey& key, Completion& done);
  // Starts the pieces that there is space for. False if some must wait.
  bool start_pieces();
  // Calls the Completion of each transfer that has ended. Only from a poll.
  void report();
  bool is_idle() const { return all_.empty(); }
  std::uint32_t count() const { return count_; }

 private:
  struct RdmaTransfer final : Completion, Hook<> {
    void on_transferred(bool success) override;

    Transfers* owner = nullptr;
    std::list<RdmaTransfer>::iterator position;
    bool is_write = false;
    MutableBytes rest;  // not yet started
    std::size_t next_lane = 0;
    std::uint64_t remote = 0;
    RemoteKey key;
    Ref<Region> region;  // null if the data goes through Weft's own buffers
    Completion* done = nullptr;
    int pieces_in_flight = 0;
    bool has_failed = false;
  };

  bool start_piece(RdmaTransfer& transfer);
  bool start_piece_on(Lane& lane, RdmaTransfer& transfer, Size most);
  bool can_carry(const Lane& lane, const RdmaTransfer& transfer) const;

  SharedState& shared_;
  std::deque<Lane>& lanes_;
  std::uint32_t count_ = 0;  // of transfers added
  std::list<RdmaTransfer> all_;
  List<RdmaTransfer> waiting_, ended_;
};

}  // namespace weft::verbs
