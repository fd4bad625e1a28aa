#include "coll/shared/segment.hpp"

#include "coll/algorithms.hpp"
#include "coll/selection.hpp"

namespace weft::coll {
namespace {

// Collectives work without a segment, so a failure to allocate or map one is not an error.
template <class Attempt>
bool succeeds(const Attempt& attempt) {
  try {
    attempt();
    return true;
  } catch (const Error&) {
    return false;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

// An empty block if the node's segments would take more than `cap`.
SharedBlock allocate_within(Size cap, NodeMemory& memory, Size bytes) {
  SharedBlock block;
  Size used = memory.segment_bytes();
  do {
    if (bytes > cap - used) return block;
  } while (!memory.segment_bytes().compare_exchange_weak(used, used + bytes));
  succeeds([&] { block = memory.allocate(bytes); });
  memory.segment_bytes() += block.size - bytes;
  return block;
}

void give_back(NodeMemory& memory, const SharedBlock& block) {
  memory.discard(block);
  memory.segment_bytes() -= block.size;
}

// A rank that is not bound may move later. That costs only speed.
CpuPlace own_place(const NodeMemory& memory) {
  const NodePolicy& policy = memory.policy();
  if (policy.coll_ranks_per_l3 == 0) return NodeTopology().locate(std::max(::sched_getcpu(), 0));
  const Size l3 = memory.local_index() / policy.coll_ranks_per_l3;
  return {static_cast<int>(l3 / policy.coll_l3s_per_socket), static_cast<int>(l3)};
}

}  // namespace

// The ranks' control slots come first, then those that Segment::word describes, then each rank's ring, and
// then each rank's reduction buffers.
Size Segment::buffers_offset(int ranks) {
  const Size slots = Size{ranks} * (depth + 1) + 4;
  return round_up(slots * Size{sizeof(ControlSlot)} + ranks * Size{sizeof(ShownWait) + sizeof(CpuPlace)},
                  4 * KiB);
}

// The buffers shrink until every rank of the node can be in eight segments within the cap. A ring holds at
// least four data buffers. The smallest data buffer holds what the table of algorithms puts in one step.
Segment::Sizes Segment::sizes_for(const NodePolicy& policy, Size ranks_on_node) {
  const Size least = std::max({8 * KiB, 2 * policy.coll_small_block,
                               std::min(ranks_on_node, policy.coll_one_step_max_ranks) * cache_line});
  Sizes sizes{NodePolicy::coll_buffer_size, NodePolicy::coll_ring_size};
  while (sizes.ring / 8 >= least &&
         ranks_on_node * (sizes.ring + reduction_buffers * sizes.buffer) > policy.coll_memory_max / 8)
    sizes = {sizes.ring / 8, sizes.ring / 2};
  return sizes;
}

Steps Segment::set_up(Context here, CollectiveTeam& team, bool is_polled) {
  NodeMemory* memory = team.endpoint.node_memory;
  if constexpr (is_simulated) memory = simulator::node_memory();
  const NodePolicy& policy = team.endpoint.node_policy;
  const Sizes sizes = sizes_for(policy, memory->local_count());
  SharedBlock block;
  // A call that goes on after a mismatch may take different numbers of steps on different ranks. Messages are
  // tagged with their call's sequence number, so with messages the later calls stay right.
  const bool is_wanted = team.endpoint.settings.coll_mismatch == "error" && team.reserve_segment();
  // Each persistent collective may want a segment, and they must leave some of the memory to blocking calls.
  const Size cap = is_polled ? policy.coll_memory_max / 4 * 3 : policy.coll_memory_max;
  if (here.rank == 0 && is_wanted)
    block = allocate_within(
        cap, *memory,
        buffers_offset(here.size) + here.size * (sizes.ring + reduction_buffers * sizes.buffer));
  co_await broadcast(here, Buffer::of(block), 0);
  if (block.size == 0) co_return;

  std::unique_ptr<Segment> segment;
  const auto map = [&] { segment = std::make_unique<Segment>(team, here.team, *memory, block, sizes); };
  // All ranks must choose the same algorithms, so they also vote on whether the node is oversubscribed.
  struct {
    std::uint8_t has_segment, is_oversubscribed;
  } all{is_wanted && succeeds(map),
        team.endpoint.progress.is_oversubscribed() && policy.coll_ranks_per_l3 == 0};
  const Buffer vote = Buffer::of(all);
  co_await allreduce(here, vote, vote, Operation::predefined(OpId::band));
  // The vote has shown that all ranks have written their places.
  if (all.has_segment && has_tree(policy, here.size)) {
    all.has_segment = succeeds([&] { segment->make_tree(all.is_oversubscribed); });
    co_await allreduce(here, vote, vote, Operation::predefined(OpId::band));
  }
  if (!all.has_segment) {
    if (here.rank == 0) give_back(*memory, block);
    co_return;
  }
  segment->is_oversubscribed_ = all.is_oversubscribed;
  segment->is_polled_ = is_polled;
  segment->is_in_use_ = true;
  team.set_segment(std::move(segment));
}

Segment::Segment(CollectiveTeam& team, const CollectiveTeam& here, NodeMemory& memory,
                 const SharedBlock& block, Sizes sizes)
    : policy(team.endpoint.node_policy),
      rank(here.rank),
      size(here.size()),
      buffer_capacity(sizes.buffer),
      team_(team),
      here_(here),
      memory_(memory),
      block_(block),
      mapping_(memory_.map(block)),
      slots_(reinterpret_cast<ControlSlot*>(mapping_.data())),
      buffers_(mapping_.data() + buffers_offset(size)),
      spares_(
          new std::byte[(VirtualRanks(size).spares() + (has_tree(policy, size) ? 1 : 0)) * buffer_capacity]),
      ring_(sizes.ring) {
  for (int other = 0; other < size; ++other) {
    ranks_.push_back(other);
    local_indices_.push_back(memory_.local_index_of(here.group->at(other)).value());
  }
  if (has_tree(policy, size)) {
    places()[rank] = own_place(memory_);
    // A page lies in the NUMA node of the rank that touches it first. That must not be a far rank that polls.
    for (Step step = 0; step < depth; ++step) slot(rank, step).step.store(0, std::memory_order_relaxed);
  }
  if constexpr (is_simulated) simulator::on_map(mapping_, block_);
}

// Where ranks share cores, each level would cost them a context switch, so there is only one.
void Segment::make_tree(bool is_flat) {
  const std::vector<CpuPlace> all =
      is_flat ? std::vector<CpuPlace>(size) : std::vector(places(), places() + size);
  tree_ = std::make_unique<NodeTree>(all, is_flat ? size : static_cast<int>(policy.coll_tree_fan_in), rank);
}

// Ranks free a communicator without waiting for each other, so the last one gives the memory back. The living
// count for the dead.
Segment::~Segment() {
  if constexpr (is_simulated) simulator::on_unmap(mapping_);
  if (!is_in_use_) return;
  const Failures& failures = team_.endpoint.failures;
  Step leaving = 0;
  for (int other = 0; other < size; ++other)
    if (other == rank || (failures.any() && failures.death_of(memory_.process_at(local_indices_[other]))))
      leaving += 1 - is_counted(other).exchange(1);
  if (word(0).fetch_add(leaving, std::memory_order_acq_rel) + leaving == static_cast<Step>(size))
    give_back(memory_, block_);
}

void Segment::report_other_call(int writer, const ControlSlot& theirs, Size total) const {
  const Partner partner{team_, here_, writer};
  check_signature(partner, *active_, theirs.signature);
  if (theirs.sequence != (active_->sequence & 0xff)) on_other_sequence_number(partner, *active_);
  if (total != any_total && theirs.total() != total) on_other_vector_size(partner, *active_);
}

void Segment::report_block(int writer, Size sent, Size capacity) const {
  try {
    on_other_block_size({team_, here_, writer}, *active_, sent, capacity);
  } catch (...) {
    active_->defer_exception();
  }
}

std::byte* Segment::open_buffer(Size bytes) {
  const Size position = ring_.next(bytes, position_of(all_reached_));
  if (!ring_.is_free(position, bytes, position_of(all_reached_))) await_slow_readers();
  assert(ring_.offset_of(position) + bytes <= ring_.capacity);
  ring_.take(position, bytes);
  position_of(step_ + 1) = position;
  return buffers_of(rank) + ring_.offset_of(position);
}

void Segment::fill_buffer(std::byte* buffer, const std::byte* from, Size bytes) {
  is_far_ = distance_.is_far_for(bytes, echo_of((rank + size / 2) % size), policy, team_.endpoint.scheduler);
  copy_to_shared(policy, buffer, from, bytes, stores_for(policy, bytes, is_far_));
}

// A writer waits until half of the slots and half of the ring are free, so that a run of broadcasts seldom
// has to check.
Segment::Step Segment::step_that_frees_half() {
  Step wanted = all_reached_;
  while (wanted != step_ &&
         (step_ - wanted >= depth / 2 || ring_.end() - position_of(wanted) > ring_.capacity / 2))
    ++wanted;
  return wanted;
}

void Segment::await_slow_readers() {
  const Step wanted = step_that_frees_half();
  // If all steps that may still be read are in this run of relays, only this rank's own readers need them.
  if (relay_.root >= 0 && relay_.last == step_ + 1 && step_ - all_reached_ < relay_.last - relay_.first)
    wait_for_writers({tree_->readers(relay_.root), wanted});
  else
    wait_for_writers(range(0, size, wanted));
  all_reached_ = wanted;
}

void Segment::describe(WaitRecord& record) const {
  for (const int writer : awaited_.writers)
    if (!has_published(writer, awaited_.step))
      record.needs.push_back({Need::Kind::arrival, &here_, writer, active_->sequence});
}

}  // namespace weft::coll
