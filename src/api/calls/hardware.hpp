// The body of MPI_Comm_split_type.
#pragma once

#include "api/body.hpp"

namespace weft::api::calls {

void comm_split_type(State&, CommObject& comm, int split_type, int key, Arg<Handle> info,
                     Out<CommObject> made);

}  // namespace weft::api::calls
