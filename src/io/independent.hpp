// Independent reads and writes: a rank accesses its own region, with no help from other ranks.
#pragma once

#include "base/types.hpp"
#include "datatype/buffer.hpp"
#include "io/region.hpp"
#include "io/storage.hpp"

namespace weft::io {

// Writes each run with its own system call. Data sieving (read, modify, write back) would be faster, but
// without locks it would undo concurrent writes to the gaps between the runs.
void write_independently(Storage&, const FileRegion&, const Buffer& from);

// Nearby runs are fetched with one read. Returns the bytes read, which are fewer at the end of the file.
Size read_independently(Storage&, const FileRegion&, const Buffer& into);

}  // namespace weft::io
