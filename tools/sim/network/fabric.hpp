// A simulated network inside one process. It decides when each packet arrives.
//
// The switch is never a bottleneck. A node's ranks share one adapter, which carries one packet at a time in
// each direction, so many senders to one rank are as slow as on a cluster.
#pragma once

#include <string>
#include <vector>

#include "bootstrap/placement.hpp"
#include "sim/network/model.hpp"
#include "sim/network/packet.hpp"

namespace weft::sim {

// The interface to whatever runs the ranks: `weft sim`, or a test.
class Host {
 public:
  // The clock of the running rank. spend() advances it, for time in which the rank's processor is busy.
  virtual os::Nanoseconds now() = 0;
  virtual void spend(os::Nanoseconds /*time*/) {}
  // `rank` has something to poll for from `time` on.
  virtual void wake(int /*rank*/, os::Nanoseconds /*time*/) {}
  // False for memory that is swapped out while its rank is not running, such as the program's globals.
  virtual bool stays_in_place(Bytes /*memory*/) const { return true; }

  virtual void on_sent(Packet& /*message*/) {}
  virtual void on_delivered(Packet& /*message or transfer*/) {}
  // Its receiver had closed or died.
  virtual void on_dropped(Packet& /*message*/) {}

 protected:
  ~Host() = default;
};

// The resources of each rank's transport. Injected faults reduce them.
struct Resources {
  Limits limits{.eager = 8 * KiB, .message = 8 * KiB, .direct = 8 * KiB};
  Size window = MiB;  // the bytes that a link holds until its receiver polls
  Size send_buffers = INT64_MAX;
  Size transfer_ids = INT64_MAX;
};

class Fabric : NonMovable {
 public:
  enum class Liveness : std::uint8_t { running, closed, dead };

  // A rank's attachment to the fabric. It queues packets even before the rank has opened its transport.
  struct RankPort {
    PacketQueue inbox;
    SimTransport* transport = nullptr;
    int node = 0;
    Liveness liveness = Liveness::running;
    os::Nanoseconds connecting_until = 0;
  };

  Fabric(Host& runner, const Placement& placement, const Speeds& speeds, const Faults& injected,
         Random& source);

  // Part of every message that a dead rank leads to.
  static constexpr std::string_view cause_of_death = "which the simulation killed";
  static std::string host_name(int node);
  RankPort& port_of(int rank) { return ports_[rank]; }

  // What a message costs the processor at each end.
  os::Nanoseconds handling_time(int from, int to, Size bytes) const;
  os::Nanoseconds wire_time(int from, int to) const;

  // Starts a connection, and returns the time at which it is ready. A rank makes one at a time.
  os::Nanoseconds connect(int from, int to);
  // Sends a packet. Returns the time at which its first byte arrives, which is not before `earliest`.
  os::Nanoseconds transmit(Packet::Pointer packet, os::Nanoseconds now, os::Nanoseconds earliest = 0);
  // Starts a read: its data leaves the other end once the request has arrived there.
  void request(Packet::Pointer packet, os::Nanoseconds now);
  // Puts a packet straight into its recipient's inbox.
  void enqueue(Packet::Pointer packet, os::Nanoseconds time);
  // The message has left the fabric, so its link can take another.
  void free_space(const Packet& message, os::Nanoseconds now);

  // Advances all packets in transit to `time`.
  void advance(os::Nanoseconds time);
  os::Nanoseconds next_event() const { return in_transit_.next_time(); }

  // The rank receives nothing more. If it is dead, the ranks that have a link to it are told.
  void detach(int rank, Liveness how);
  void report_loss(int dead, int to);

  Host& host;
  const Faults faults;
  Random& rng;
  const Resources resources;

 private:
  // When each direction is next free.
  struct Adapter {
    os::Nanoseconds sending = 0, receiving = 0;
  };

  bool is_in_node(int from, int to) const { return ports_[from].node == ports_[to].node; }
  os::Nanoseconds overhead(int from, int to) const;
  os::Nanoseconds time_in_adapter(const Packet& packet) const;
  os::Nanoseconds fault_delay(const Packet& packet);
  void arrive(Packet::Pointer packet, os::Nanoseconds time);
  void drop(Packet::Pointer packet, os::Nanoseconds time);

  const Speeds speeds_;
  const std::uint64_t slow_links_;
  std::vector<RankPort> ports_;
  std::vector<Adapter> adapters_;
  std::vector<os::Nanoseconds> copying_until_;  // for each rank
  PacketQueue in_transit_;
};

}  // namespace weft::sim
