// The hardware resources of a node (packages, caches, cores), and MPI_Comm_split_type along them.
#pragma once

#include <optional>
#include <string_view>

#include "comm/communicator.hpp"

namespace weft {

struct HardwareUse {
  std::string type;  // such as "hwloc://Core"
  bool is_confined;  // this process is bound within one resource of that type
};

// The resource types of this node, from the largest to the smallest.
std::vector<HardwareUse> describe_hardware();

// Colours for split(): equal on processes that can share memory, or are bound within the same resource.
Size shared_memory_colour(const Endpoint& endpoint);
// A colour that no other process has.
Size own_colour(const Endpoint& endpoint);
// Nothing if the type is unknown, or if this process is not bound within one resource of that type.
std::optional<Size> hardware_colour(const Endpoint& endpoint, std::string_view type);

struct HardwareSplit {
  CommunicatorRef communicator;  // null if no type divides the parent
  std::string type;
};

// Collective. Splits along the largest type that gives proper subsets of the parent.
HardwareSplit split_by_largest_resource(Communicator& parent, int key);

}  // namespace weft
