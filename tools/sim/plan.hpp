// What `weft sim` hands to the library that it loads into the program.
#pragma once

#include <cstdint>

#include "sim/network/model.hpp"

namespace weft::sim {

// Holds the bytes of a Plan, in hexadecimal.
inline constexpr const char* plan_variable = "WEFT_SIM_PLAN";

// The shape of each node. Without sockets there is no model of it, and collectives send only messages.
struct NodeShape {
  static constexpr int most_l3s = 64;

  int sockets = 0, l3s_per_socket = 0, cores_per_l3 = 0;

  int cores() const { return sockets * l3s_per_socket * cores_per_l3; }
};

struct Plan {
  int ranks = 1;
  int ranks_per_node = 64;
  std::uint64_t seed = 0;
  std::uint64_t seeds = 0;  // how many to try from `seed` on; 0 for a single run
  NodeShape node;
  Speeds speeds;
  Faults faults;
  bool kills = false;
  bool mixes_faults = false;  // the seed picks further faults
  int victim = -1;            // by default the seed picks one
  int most_kills = 1;
  bool tolerates_faults = false;
  Size stack_size = 8 * MiB;
  double time_limit = 0;  // in simulated seconds; 0 for none
  bool prints_stats = false;
  int trace_descriptor = -1;

  // Every fourth seed shows whether a program counts on its sends being buffered.
  bool is_unbuffered() const { return seed % 4 == 0 && seed != 0; }
};

}  // namespace weft::sim
