// Collective reads and writes. Two small reductions give all ranks a summary of the whole access, from which
// all choose the same method. Independent: each rank has long runs, and accesses them itself. Broadcast: most
// ranks read most of the range, or it is small, so rank 0 reads it once. Otherwise two-phase (two_phase.hpp).
#pragma once

#include "io/access.hpp"
#include "io/file_context.hpp"
#include "p2p/request.hpp"

namespace weft::io {

// The access must be placed, or hold an error. The request's status counts bytes of the user's buffer.
RequestPtr start_collective(FileContext&, Access&);
// For an access that each rank has already done independently: only agrees on success or failure.
RequestPtr start_agreement(FileContext&, Access&, Size bytes);

}  // namespace weft::io
