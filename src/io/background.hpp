// A nonblocking independent access that the progress thread does, or else the program's next call that polls.
#pragma once

#include "io/access.hpp"
#include "io/file_context.hpp"
#include "p2p/request.hpp"

namespace weft::io {

// The access must be placed, take no lock and call no user code.
RequestPtr start_in_background(FileContext&, Access&);
// Waits until all such accesses to the file are done.
void await_background(FileContext&);

}  // namespace weft::io
