// The predefined communicators, the constructors that take a group, MPI_Comm_split and MPI_Intercomm_merge.
#pragma once

#include <optional>
#include <string_view>

#include "comm/communicator.hpp"
#include "comm/groups.hpp"

namespace weft {

CommunicatorRef make_world(Endpoint& endpoint);
CommunicatorRef make_self(Endpoint& endpoint);

// The next three return null to a process that is not in `members`.

// Collective over `parent`, which may be an intercommunicator. Ranks may pass different, disjoint groups.
CommunicatorRef create(Communicator& parent, const GroupRef& members);
// Collective over `members` only.
CommunicatorRef create_in_group(Communicator& parent, const GroupRef& members, int tag);
// Collective over `members` only. `self` is MPI_COMM_SELF.
CommunicatorRef create_from_group(Communicator& self, const GroupRef& members, std::string_view tag);

// Collective. Ranks with the same colour get one communicator, ordered by key and then by rank. Returns null
// for no colour, and for a colour that only one group of an intercommunicator has.
CommunicatorRef split(Communicator& parent, std::optional<Size> colour, int key);

// Collective over both groups. The group that passes `high` = false gets the lower ranks.
CommunicatorRef merge(Communicator& inter, bool high);

}  // namespace weft
