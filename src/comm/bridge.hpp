// Intercommunicators: two groups that are joined by their leaders.
#pragma once

#include <string_view>

#include "comm/address_book.hpp"
#include "comm/bootstrap_collective.hpp"
#include "comm/communicator.hpp"

namespace weft {

// Gives a pack buffer to the other leader and returns the one that it gave.
using Swap = FunctionRef<PackBuffer(const PackBuffer&)>;

// Collective over both sides. Only the leader calls `swap`, and an error there is thrown on all of its
// side. The leader's `inventor` supplies half of the context.
CommunicatorRef bridge(BootstrapCollective& side, int leader, Swap swap, Communicator& inventor,
                       AddressBook& address_book);

// Only the leader calls `peers`, which gives the communicator that holds both leaders.
CommunicatorRef create_inter(Communicator& local, int leader, FunctionRef<Communicator&()> peers,
                             int remote_leader, int tag, AddressBook& address_book);

struct Side {
  GroupRef group;
  int leader;
};

// `self` is the communicator of this process alone. Only the leader looks at `remote`.
CommunicatorRef create_inter_from_groups(Communicator& self, const Side& local, const Side& remote,
                                         std::string_view tag, AddressBook& address_book);

}  // namespace weft
