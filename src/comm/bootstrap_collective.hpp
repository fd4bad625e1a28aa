// Processes that pass pack buffers in order to make a communicator.
//
// A bootstrap collective needs no more than a group and a context, so it also serves where no communicator
// holds just these processes. PackBuffer travel along a binomial tree, in which each subtree is a range of
// ranks.
#pragma once

#include <algorithm>
#include <bit>

#include "comm/pack_buffer.hpp"
#include "p2p/team.hpp"

namespace weft {

class BootstrapCollective {
 public:
  BootstrapCollective(Endpoint& endpoint, GroupRef group, int own_rank, ContextId context,
                      const char* label = "the processes that are making a communicator");

  int rank() const { return team_->rank; }
  int size() const { return team_->size(); }
  const GroupRef& group() const { return team_->group; }
  Endpoint& endpoint() const { return team_->endpoint; }

  void send(int to, const PackBuffer& packed);
  PackBuffer receive(int from);
  PackBuffer exchange(int to, const PackBuffer& packed, int from);

  // The root gets all pack buffers joined, beginning with its own; the others get nothing of use.
  PackBuffer gather(int root, PackBuffer own);
  PackBuffer broadcast(int root, PackBuffer packed);
  // The root does the work, and all get its result or throw its error.
  PackBuffer announce(int root, FunctionRef<PackBuffer()> work);
  void barrier() { broadcast(0, gather(0, {})); }

  // The tree, with places counted from its root.
  static int parent_of(int place) { return place & (place - 1); }
  int subtree_size(int place) const { return place == 0 ? size() : std::min(place & -place, size() - place); }
  // The largest subtree comes first, since it has the furthest to go.
  template <class Visit>
  void for_each_child(int place, const Visit& visit) const {
    const auto below = static_cast<unsigned>(subtree_size(place) - 1);
    for (auto step = static_cast<int>(std::bit_floor(below)); step > 0; step /= 2) visit(place + step);
  }

 private:
  int place_under(int root) const { return (rank() - root + size()) % size(); }
  int rank_at(int place, int root) const { return (place + root) % size(); }

  Ref<Team> team_;
};

}  // namespace weft
