// The predefined communicators, and the constructors of those without a topology.
#pragma once

#include <optional>

#include "comm/address_book.hpp"
#include "comm/bootstrap_collective.hpp"
#include "comm/communicator.hpp"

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

// The constructors of intercommunicators, in intercomm.cpp. Each group has a leader, and only the two leaders
// talk to each other.

// Sends a message to the remote leader, and returns the message that it sent.
using LeaderExchange = FunctionRef<PackBuffer(const PackBuffer&)>;

// Collective over both groups; `ranks` covers the local one. Only the leader calls `exchange`; an error there
// is thrown on every rank of its group. The new context id is derived from a unique_context() of each
// leader's `id_source`.
CommunicatorRef join_groups(BootstrapCollective& ranks, int leader, LeaderExchange exchange,
                            Communicator& id_source, AddressBook& address_book);

// MPI_Intercomm_create. Only the leader calls `peers`, which returns the communicator of both leaders.
CommunicatorRef create_inter(Communicator& local, int leader, FunctionRef<Communicator&()> peers,
                             int remote_leader, int tag, AddressBook& address_book);

struct GroupAndLeader {
  GroupRef group;
  int leader;
};

// MPI_Intercomm_create_from_groups. `self` is MPI_COMM_SELF. Only the leader reads `remote`.
CommunicatorRef create_inter_from_groups(Communicator& self, const GroupAndLeader& local,
                                         const GroupAndLeader& remote, std::string_view tag,
                                         AddressBook& address_book);

}  // namespace weft
