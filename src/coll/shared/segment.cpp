#include "coll/shared/segment.hpp"

#include <new>
#include <utility>

#include "coll/algorithms.hpp"
#include "coll/reduction_order.hpp"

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

}  // namespace

// The ranks' control slots come first, then those that Segment::word describes, and then each rank's buffers.
Size Segment::buffers_offset(int ranks) {
  return round_up((Size{ranks} * (depth + 1) + 3) * Size{sizeof(ControlSlot)}, 4 * KiB);
}

Steps Segment::set_up(Context here, CollectiveTeam& team) {
  NodeMemory& memory = *team.endpoint.node_memory;
  SharedBlock block;
  // A call that goes on after a mismatch may take different numbers of steps on different ranks. Messages are
  // tagged with their call's sequence number, so with messages the later calls stay right.
  const bool is_wanted = team.endpoint.settings.coll_mismatch == "error" && team.reserve_segment();
  if (here.rank == 0 && is_wanted)
    succeeds([&] { block = memory.allocate(buffers_offset(here.size) + here.size * bytes_per_rank); });
  co_await broadcast(here, Buffer::of(block), 0);
  if (block.size == 0) co_return;

  std::unique_ptr<Segment> segment;
  // Ranks of different jobs need not agree on whether the node is oversubscribed.
  struct {
    std::uint8_t has_segment, is_oversubscribed;
  } all{is_wanted && succeeds([&] { segment = std::make_unique<Segment>(team, here.team, block); }),
        team.endpoint.progress.is_oversubscribed()};
  const Buffer vote = Buffer::of(all);
  co_await allreduce(here, vote, vote, Operation::predefined(OpId::band));
  if (all.has_segment) {
    segment->is_oversubscribed_ = all.is_oversubscribed;
    segment->is_in_use_ = true;
    team.set_segment(std::move(segment));
  } else if (here.rank == 0) {
    memory.discard(block);
  }
}

Segment::Segment(CollectiveTeam& team, const CollectiveTeam& here, const SharedBlock& block)
    : policy(team.endpoint.node_policy),
      rank(here.rank),
      size(here.size()),
      team_(team),
      here_(here),
      memory_(*team.endpoint.node_memory),
      block_(block),
      mapping_(memory_.map(block)),
      slots_(reinterpret_cast<ControlSlot*>(mapping_.data())),
      buffers_(mapping_.data() + buffers_offset(size)),
      spares_(new std::byte[VirtualRanks(size).spares() * buffer_capacity]) {
  for (int other = 0; other < size; ++other)
    if (other != rank) others_.push_back(memory_.local_index_of(here.group->at(other)).value());
}

// Ranks free a communicator without waiting for each other, so the last one gives the memory back.
Segment::~Segment() {
  if (is_in_use_ && word(0).fetch_add(1, std::memory_order_acq_rel) + 1 == static_cast<Step>(size))
    memory_.discard(block_);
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
  if (!BufferRing::is_free(position, bytes, position_of(all_reached_))) await_slow_readers();
  assert(BufferRing::offset_of(position) + bytes <= BufferRing::capacity);
  ring_.take(position, bytes);
  position_of(step_ + 1) = position;
  return buffers_of(rank) + BufferRing::offset_of(position);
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
         (step_ - wanted >= depth / 2 || ring_.end() - position_of(wanted) > BufferRing::capacity / 2))
    ++wanted;
  return wanted;
}

void Segment::await_slow_readers() {
  const Step wanted = step_that_frees_half();
  wait_for_writers(0, size, wanted);
  all_reached_ = wanted;
}

void Segment::describe(WaitRecord& record) const {
  for (int writer = awaited_.first; writer < awaited_.end; ++writer)
    if (!has_published(writer, awaited_.step))
      record.needs.push_back({Need::Kind::arrival, &here_, writer, active_->sequence});
}

}  // namespace weft::coll
