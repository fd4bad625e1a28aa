// A team for collectives: the processes that call them together, and their state between calls. Making one
// needs no communication. Its division into nodes and its shared segment are added on first use.
#pragma once

#include <memory>

#include "coll/call_signature.hpp"
#include "p2p/team.hpp"

namespace weft {

namespace coll {
class Segment;
class Nodes;
class Turn;
enum class Algorithm : std::uint8_t;

// The result of coll::choose, and what it depended on.
struct Choice {
  Kind kind;
  bool needs_order;
  Size bytes = -1;
  Algorithm algorithm;
};
}  // namespace coll

// Made with make_ref. No other messages may use its context id.
class CollectiveTeam final : public Team, public Pooled {
 public:
  CollectiveTeam(Endpoint& home, Ref<const Group> ranks, int own_rank, ContextId id);
  // For an intercommunicator.
  CollectiveTeam(Endpoint& home, Ref<const Group> local_members, Ref<const Group> remote_members,
                 int own_rank, ContextId id);
  ~CollectiveTeam() override;

  bool is_inter() const { return static_cast<bool>(local_); }
  Ref<const Group> members() const override { return local_ ? both_groups(*local_->group, *group) : group; }
  // The local group of an intercommunicator. Any other team returns itself.
  CollectiveTeam& local() { return local_ ? *local_ : *this; }

  // A team of the same members with its own sequence of calls, for a persistent collective. Making it counts
  // as a collective call, but sends nothing.
  Ref<CollectiveTeam> duplicate();

  // Error messages then use the label of `owner`, which must pass null before it is destroyed.
  void name_after(const Team* owner) { owner_ = owner; }
  const Team* owner() const { return owner_; }
  std::string label() const override { return owner_ ? owner_->label() : Team::label(); }

  // The rest is for coll/ and for reports.

  coll::CallLog& calls() { return calls_; }
  const coll::CallLog& calls() const { return calls_; }
  // Null unless the members are on several nodes and some of them share a node.
  const coll::Nodes* nodes() {
    if (!knows_nodes_) find_nodes();
    return nodes_.get();
  }
  // True if the `nodes` algorithms apply. They take the ranks node by node, which `needs_order` requires to
  // be the order of the ranks.
  bool has_stages(bool needs_order);
  bool is_on_one_node() { return !nodes() && is_on_one_node_; }
  // A team of some of the members, for one stage of an algorithm. Null on a rank that is not among them.
  Ref<CollectiveTeam> make_stage(Ref<const Group> ranks, std::uint64_t stage) const;
  // The shared segment of the members on this node, or null if there is none yet.
  coll::Segment* segment() const { return segment_.get(); }
  // Counts a call that could have used a segment, and returns the count.
  Size count_call_without_segment() { return ++calls_without_segment_; }
  // False for a duplicate if too many others of its parent have a segment.
  bool reserve_segment();
  void set_segment(std::unique_ptr<coll::Segment> segment);

  // The nonblocking calls that have yet to publish their step in the segment, the oldest first.
  List<coll::Turn> turns;
  coll::Choice last_choice{};

 private:
  void find_nodes();

  Ref<CollectiveTeam> local_;
  Ref<CollectiveTeam> parent_;  // of a duplicate
  const Team* owner_ = nullptr;
  coll::CallLog calls_;
  Size calls_without_segment_ = 0;
  int duplicates_with_segment_ = 0;
  bool is_counted_in_parent_ = false;
  bool knows_nodes_ = false;
  bool is_on_one_node_ = false;
  std::unique_ptr<coll::Nodes> nodes_;
  std::unique_ptr<coll::Segment> segment_;
};

}  // namespace weft
