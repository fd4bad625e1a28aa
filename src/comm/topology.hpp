// What all virtual topologies have in common: the neighbours of this process.
#pragma once

#include <vector>

#include "base/ref.hpp"

namespace weft {

class Topology : public Counted {
 public:
  enum class Kind { cartesian, graph, distributed_graph };

  explicit Topology(Kind topology_kind) : kind(topology_kind) {}
  virtual ~Topology() = default;

  const Kind kind;
  // Neighbours in the order of the blocks of a neighbourhood collective; a rank may appear twice. On a grid
  // both lists are the same, with two entries for each dimension and `no_process` beyond an edge.
  std::vector<int> sources;
  std::vector<int> destinations;
};

}  // namespace weft
