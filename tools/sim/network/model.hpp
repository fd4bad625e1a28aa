// The parameters of a simulated fabric: its speeds, and the faults to inject.
#pragma once

#include <cstdint>

#include "os/scheduler.hpp"

namespace weft::sim {

struct Speeds {
  // From the start of a send to the end of the receive, for an empty message.
  os::Nanoseconds node_latency = 200;
  os::Nanoseconds network_latency = 1000;
  // For a connection between nodes, whose queue pair takes several commands to the firmware. It is assumed.
  os::Nanoseconds connection_time = 900 * os::microsecond;
  // In Gb/s: what one rank copies, and what the adapter of a node carries in each direction.
  double copy_rate = 100;
  double network_rate = 200;
};

struct Faults {
  bool jitter = false;        // latencies vary a little
  bool delay = false;         // ranks fall behind
  bool reorder = false;       // some links are far slower than others
  bool full = false;          // a link holds few messages, and at times refuses one for no reason
  bool pools = false;         // messages are small, and a rank has few buffers to send them from
  bool registration = false;  // memory cannot always be exposed or transferred
  bool ids = false;           // a rank has few transfers under way
};

// The only source of randomness in a simulation, so that a seed replays a run.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(scramble(seed)) {}

  Size below(Size limit) { return static_cast<Size>(scramble(state_ += 0x9e3779b97f4a7c15U) % limit); }
  bool one_in(Size cases) { return below(cases) == 0; }
  // Below 2^bits, with every order of magnitude equally likely.
  Size of_any_scale(int bits) { return below(Size{2} << below(bits)); }

 private:
  std::uint64_t state_;
};

}  // namespace weft::sim
