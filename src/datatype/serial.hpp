// Serialises a datatype for a process that must apply its layout: the target of a one-sided call, or an
// aggregator of collective I/O. The size grows with the type's description, not with its number of runs.
#pragma once

#include <vector>

#include "base/types.hpp"
#include "datatype/datatype.hpp"

namespace weft {

// Appends to `out`.
void serialise(const Datatype&, std::vector<std::byte>& out);

// Returns a committed type with the same layout, extent and basic() (MPI_BYTE for a mixed type). Its size and
// true bounds are computed from the layout, so footprint() can be trusted. Malformed input throws an Error.
TypeRef deserialise(Bytes);

}  // namespace weft
