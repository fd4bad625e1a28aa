#include "datatype/layout.hpp"

#include <algorithm>

namespace weft {

std::size_t Parts::part_at(Size byte) const {
  if (run_length > 0) return byte / run_length;
  const auto has_ended = [&](const Position& position) { return position.end <= byte; };
  return std::partition_point(positions.begin(), positions.end(), has_ended) - positions.begin();
}

}  // namespace weft
