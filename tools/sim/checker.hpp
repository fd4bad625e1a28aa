// Counts all messages and credit that cross the simulated fabric, and checks the protocols' invariants
// against those counts. A violation is a fault of Weft's, never of the program's, and throws an Error.
#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>

#include "base/function_ref.hpp"
#include "p2p/endpoint.hpp"
#include "sim/network/packet.hpp"

namespace weft::sim {

class Checker {
 public:
  void on_sent(Packet& message, const Endpoint& sender);
  void on_delivered(const Packet& message);
  void on_dropped(const Packet& message);
  // The credit that the rank had been granted goes back to the budgets.
  void on_death(int rank);

  // After every rank has finalized. Returns a note for the user on messages that nobody received, if any.
  std::string audit(int ranks, FunctionRef<Endpoint*(int)> endpoint_of);

 private:
  // One direction between two ranks.
  struct Counts {
    Size sent = 0, delivered = 0, dropped = 0;
    // Credit: spent by the sender, arrived at the receiver, returned by it, and regained by the sender.
    Size spent = 0, arrived = 0, returned = 0, regained = 0;
    Size granted = 0;  // unspent credit beyond the allowance
    bool is_sender_dead = false;

    // Returns by how much `granted` has grown.
    Size update_granted() {
      const Size before = std::exchange(granted, is_sender_dead ? 0 : std::max<Size>(0, returned - arrived));
      return granted - before;
    }
  };

  Counts& counts(int from, int to) { return counts_[Size{from} << 32 | to]; }
  void claim(int sender, TransferId id, std::optional<Size> bytes);
  void supersede(int sender, TransferId id);
  void note_unreceived(int from, int to, int tag);

  std::unordered_map<Size, Counts> counts_;
  std::unordered_map<int, Size> granted_;  // by each receiver
  // By sender and id. Of each RTS, the bytes that no CTS or FIN has named.
  std::map<std::pair<int, TransferId>, Size> unclaimed_;
  std::set<std::pair<int, TransferId>> superseded_;  // by deferred data or a revoke, which a CTS may cross
  Size unreceived_ = 0;
  std::string first_unreceived_;
};

}  // namespace weft::sim
