// Constructors of intercommunicators. Each group has a leader, and only the two leaders talk to each other.
#pragma once

#include <string_view>

#include "comm/address_book.hpp"
#include "comm/bootstrap_collective.hpp"
#include "comm/communicator.hpp"

namespace weft {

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
