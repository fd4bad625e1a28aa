// A communicator: the Team of the user's point-to-point messages, which owns the teams of its collectives.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "base/ref.hpp"
#include "p2p/request.hpp"
#include "p2p/team.hpp"

namespace weft {

// What all virtual topologies have in common: the neighbours of this process.
class Topology : public Counted {
 public:
  enum class Kind { cartesian, graph, distributed_graph };

  explicit Topology(Kind topology_kind) : kind(topology_kind) {}
  virtual ~Topology() = default;

  const Kind kind;
  // Neighbours in the order of the blocks of a neighbourhood collective; a rank may appear twice. On a grid
  // both lists are the same, with two entries for each dimension and `no_process` beyond an edge.
  std::vector<int> sources;
  std::vector<int> destinations;
};

class CollectiveTeam;
class BootstrapCollective;

// Blocking and nonblocking collectives never match each other, so each mode has its own team and sequence.
enum class CollectiveMode : std::uint8_t { blocking, nonblocking };
inline constexpr std::array collective_modes{CollectiveMode::blocking, CollectiveMode::nonblocking};

class Communicator final : public Team, public Pooled {
 public:
  // An intracommunicator in which this process has `own_rank`.
  Communicator(Endpoint& home, const Ref<const Group>& ranks, int own_rank, ContextId id);
  // An intercommunicator; `own_rank` is in `local`.
  Communicator(Endpoint& home, Ref<const Group> local, Ref<const Group> remote, int own_rank, ContextId id);
  ~Communicator() override;

  // Like the constructors, but these look the rank up. Null if this process is not in the (local) group.
  static Ref<Communicator> among(Endpoint& home, const Ref<const Group>& ranks, ContextId id);
  static Ref<Communicator> between(Endpoint& home, Ref<const Group> local, Ref<const Group> remote,
                                   ContextId id);

  // In an intercommunicator, Team::group and Team::size() describe the remote group.
  bool is_inter() const { return local_group != group; }
  int local_size() const { return local_group->size(); }
  // Orders the two groups of an intercommunicator: true in exactly one of them.
  bool comes_first() const { return local_group->at(0) < group->at(0); }
  Ref<const Group> members() const override { return is_inter() ? both_groups(*local_group, *group) : group; }
  int rank_among_members() const { return is_inter() && !comes_first() ? size() + rank : rank; }

  // Made on first use, so a communicator that runs no collective costs one small allocation.
  CollectiveTeam& collectives(CollectiveMode mode = CollectiveMode::blocking) {
    const Ref<CollectiveTeam>& team = collectives_[static_cast<int>(mode)];
    return team ? *team : make_collectives(mode);
  }
  const CollectiveTeam* collectives_if_used(CollectiveMode mode) const {
    return collectives_[static_cast<int>(mode)].get();
  }
  // The collective team with this context id, or null.
  const CollectiveTeam* collectives_with(ContextId id) const;

  // The context id for the next communicator, window or file that is made from this communicator. All ranks
  // must call this in the same order; they then get the same id without sending a message.
  ContextId next_context() { return derive_context(context, children_++); }
  // A copy of the groups and the topology under next_context(). Local: it does not synchronize().
  Ref<Communicator> duplicate();
  // Like duplicate(), but of ranks 0 to count - 1 and without the topology. The other ranks get null.
  Ref<Communicator> first_ranks(int count);
  // Spans all ranks, under next_context(); in an intercommunicator, both groups in comes_first() order.
  BootstrapCollective next_bootstrap_collective();
  // A context id that no other call on any process returns. The caller must send it to the other ranks.
  ContextId unique_context();

  // A barrier, for the constructors that exchange no data. Programs count on constructors to wait for all
  // ranks, as they do in other MPIs, to keep rounds of wildcard receives apart.
  void synchronize();
  RequestPtr start_synchronize();

  std::string label() const override;

  const Ref<const Group> local_group;
  Ref<const Topology> topology;  // null if there is none
  std::string name;              // as given by MPI_Comm_set_name
  Size agreements = 0;           // how many have been started

 private:
  CollectiveTeam& make_collectives(CollectiveMode mode);

  std::array<Ref<CollectiveTeam>, collective_modes.size()> collectives_;
  std::uint64_t children_ = 0;
  std::uint64_t unique_contexts_ = 0;
};

using CommunicatorRef = Ref<Communicator>;

}  // namespace weft
