// MPI_Comm_split.
#pragma once

#include <optional>

#include "comm/communicator.hpp"

namespace weft {

// Collective. Ranks with the same colour get one communicator, ordered by key and then by rank. Returns null
// for no colour, and for a colour that only one group of an intercommunicator has.
CommunicatorRef split(Communicator& parent, std::optional<Size> colour, int key);

}  // namespace weft
