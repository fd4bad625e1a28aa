// A communicator: a team for the user's messages, others for collectives, and what hangs on them.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "comm/topology.hpp"
#include "p2p/request.hpp"
#include "p2p/team.hpp"

namespace weft {

class CollectiveTeam;
class BootstrapCollective;

// A blocking collective never matches a nonblocking one, so each kind has a team and an order of its own.
enum class Pace : std::uint8_t { blocking, nonblocking };
inline constexpr std::array paces{Pace::blocking, Pace::nonblocking};

class Communicator final : public Team {
 public:
  // An intracommunicator in which this process has `own_rank`.
  Communicator(Endpoint& home, const Ref<const Group>& members, int own_rank, ContextId id);
  // An intercommunicator; `own_rank` is in `local`.
  Communicator(Endpoint& home, Ref<const Group> local, Ref<const Group> remote, int own_rank, ContextId id);
  ~Communicator() override;

  // The same, for callers who do not know their rank. Null if this process is not a (local) member.
  static Ref<Communicator> among(Endpoint& home, const Ref<const Group>& members, ContextId id);
  static Ref<Communicator> between(Endpoint& home, Ref<const Group> local, Ref<const Group> remote,
                                   ContextId id);

  // Team::group and Team::size() describe those whom ranks address: the remote group, if there is one.
  bool is_inter() const { return local_group != group; }
  int local_size() const { return local_group->size(); }
  // True on exactly one side of an intercommunicator.
  bool comes_first() const { return local_group->at(0) < group->at(0); }

  // Made on first use, so a communicator that runs no collective costs one small allocation.
  CollectiveTeam& collectives() { return collectives(Pace::blocking); }
  CollectiveTeam& collectives(Pace pace) {
    const Ref<CollectiveTeam>& team = collectives_[static_cast<int>(pace)];
    return team ? *team : make_collectives(pace);
  }
  const CollectiveTeam* collectives_if_used(Pace pace) const {
    return collectives_[static_cast<int>(pace)].get();
  }
  // Null unless one of the two has this context.
  const CollectiveTeam* collectives_with(ContextId id) const;

  // A context of its own for the next communicator, window or file that is made from this one. All
  // members must call it, in the same order; they then agree without a message.
  ContextId next_context() { return derive_context(context, children_++); }
  // The same groups and topology under next_context(). Sends nothing and never waits.
  Ref<Communicator> duplicate();
  // Likewise for ranks 0 to count - 1, without the topology. The other ranks get null.
  Ref<Communicator> first_ranks(int count);
  // All members, also those of the other side, under next_context(). The side that comes first leads.
  BootstrapCollective next_bootstrap_collective();
  // A context that no other call on any process gives. The other members have to be told.
  ContextId invent_context();

  // A barrier for the constructors that need no message. Programs count on constructors to wait for all
  // ranks, as they do in other MPIs, to keep rounds of wildcard receives apart.
  void synchronize();
  RequestPtr start_synchronize();

  std::string label() const override;

  const Ref<const Group> local_group;
  Ref<const Topology> topology;  // null if there is none
  std::string name;              // as given by MPI_Comm_set_name

 private:
  CollectiveTeam& make_collectives(Pace pace);

  std::array<Ref<CollectiveTeam>, paces.size()> collectives_;
  std::uint64_t children_ = 0;
  std::uint64_t inventions_ = 0;
};

using CommunicatorRef = Ref<Communicator>;

}  // namespace weft
