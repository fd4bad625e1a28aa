// Cartesian topologies. Ranks run through the grid in row-major order, and are never reordered.
#pragma once

#include "comm/communicator.hpp"

namespace weft {

class Grid final : public Topology {
 public:
  struct Axis {
    int length;
    bool is_periodic;
  };

  Grid(std::vector<Axis> grid_axes, int own_rank);

  std::vector<int> coordinates_of(int rank) const;
  // Coordinates wrap around on periodic axes; elsewhere they must be inside the grid.
  int rank_at(std::span<const int> coordinates) const;
  // The rank `steps` away along an axis, or `no_process` beyond an edge.
  int neighbour(int rank, int axis, Size steps) const;
  // The difference in rank between neighbours along an axis.
  int stride_of(int axis) const;

  const std::vector<Axis> axes;
};

// MPI_Dims_create. Fills in the lengths that are 0 so that the grid has `points` points. The new lengths do
// not increase, and the first and the last are as close as possible.
void balance_dimensions(int points, std::span<int> lengths);

// The number of points. Throws unless the grid fits on `processes`.
int checked_grid_size(std::span<const Grid::Axis> axes, int processes);

// Both are collective. Ranks beyond the grid's points get null from create_grid().
CommunicatorRef create_grid(Communicator& parent, std::vector<Grid::Axis> axes);
// MPI_Cart_sub. `parent` must have a Grid, and `kept` one entry for each of its axes.
CommunicatorRef create_subgrid(Communicator& parent, const std::vector<bool>& kept);

}  // namespace weft
