// Blocking collectives on messages of any length, for setting up a communicator.
//
// They need only a group and a context id, so they also work among processes that have no communicator yet.
// Messages follow a binomial tree, in which each subtree is a range of ranks.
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

  // Only before the first message. `sequence` is this collective's number in the scope's context.
  void set_scope(const FailureScope& scope, int sequence = 0) {
    team_->scope = scope;
    sequence_ = sequence;
  }

  void send(int to, const PackBuffer& message);
  PackBuffer receive(int from);
  PackBuffer exchange(int to, const PackBuffer& message, int from);

  // The root gets all ranks' messages concatenated, its own first. The result on other ranks is meaningless.
  PackBuffer gather(int root, PackBuffer own);
  PackBuffer broadcast(int root, PackBuffer message);
  // Only the root calls `work`. Every rank returns its result, or throws its error.
  PackBuffer run_at_root(int root, FunctionRef<PackBuffer()> work);
  void barrier() { broadcast(0, gather(0, {})); }

  // The shape of the tree. `relative` is a rank counted from the root, which is 0.
  static int parent_of(int relative) { return relative & (relative - 1); }
  int subtree_size(int relative) const {
    return relative == 0 ? size() : std::min(relative & -relative, size() - relative);
  }
  // Visits the largest subtree first, since messages take longest to cross it.
  template <class Visit>
  void for_each_child(int relative, const Visit& visit) const {
    const auto below = static_cast<unsigned>(subtree_size(relative) - 1);
    for (auto step = static_cast<int>(std::bit_floor(below)); step > 0; step /= 2) visit(relative + step);
  }

 private:
  int relative_rank(int root) const { return (rank() - root + size()) % size(); }
  int absolute_rank(int relative, int root) const { return (relative + root) % size(); }

  // Runs `work`, and abandons the collective if that throws.
  void attempt(FunctionRef<void()> work);

  Ref<Team> team_;
  int sequence_ = 0;
};

}  // namespace weft
