// Finds the buffer for a buffered send.
#pragma once

#include "api/body.hpp"

namespace weft::api {

// The buffer attached to the communicator, or else to its session, or else to the process.
BufferedSends& buffered_sends_of(State& state, CommObject& comm);

}  // namespace weft::api
