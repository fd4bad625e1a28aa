// MPI_Dims_create.
#pragma once

#include <span>

namespace weft {

// Fills in the lengths that are 0 so that the grid has `points` points. The new lengths do not increase, and
// the first and the last are as close as possible.
void balance_dimensions(int points, std::span<int> lengths);

}  // namespace weft
