#include "rma/memory.hpp"

#include <algorithm>

#include "base/checked.hpp"
#include "coll/collectives.hpp"
#include "node/memory_on_request.hpp"
#include "p2p/endpoint.hpp"

namespace weft::rma {
namespace {

bool allocates(Flavor flavor) { return flavor == Flavor::allocate || flavor == Flavor::shared; }

NodeMemory* node_memory_for(Endpoint& endpoint, Flavor flavor) {
  auto* simulation = flavor == Flavor::shared ? dynamic_cast<MemoryOnRequest*>(&endpoint.scheduler) : nullptr;
  return simulation ? &simulation->node_memory() : endpoint.node_memory;
}

Size whole_pages(Size size) {
  const Size page = os::page_size();
  return checked_add(size, page - 1) / page * page;
}

// If the step fails on one rank it fails on all, so that none is left waiting for the others.
void do_together(CollectiveTeam& team, FunctionRef<void()> step) {
  std::optional<Error> error;
  try {
    step();
  } catch (const Error& caught) {
    error = caught;
  }
  int failed = error ? team.rank : -1;
  coll::run(team,
            coll::Allreduce{coll::in_place, {&failed, 1, &Datatype::predefined(TypeId::mpi_int)}, OpId::max});
  if (error) throw Error(ErrorClass::no_mem, error->message());
  if (failed >= 0) fail(ErrorClass::no_mem, "rank {} could not get the memory for this window", failed);
}

}  // namespace

WindowMemory::WindowMemory(CollectiveTeam& team, Flavor flavor, const Part& own, bool may_leave_gaps)
    : team_(team), node_(node_memory_for(team.endpoint, flavor)), flavor_(flavor), own_(own) {
  own_facts_.size = own.size;
  own_facts_.unit = own.unit;
  if (flavor == Flavor::create && node_ && own.size > 0)
    own_facts_.memory_offset = node_->locate(own.base, own.size).value_or(not_shared);
  if (is_on_one_node())
    set_up_on_node(may_leave_gaps);
  else
    set_up_alone();
  own_facts_.address = address_of(own_.base);
}

bool WindowMemory::is_on_one_node() const {
  if (!node_ || team_.size() > node_->local_count()) return false;
  for (int rank = 0; rank < team_.size(); ++rank)
    if (!node_->local_index_of(team_.group->at(rank))) return false;
  return true;
}

void WindowMemory::set_up_on_node(bool may_leave_gaps) {
  node_facts_.resize(team_.size());
  coll::run(team_, coll::Allgather{Buffer::of(own_facts_), Buffer::of(node_facts_[0])});
  const bool is_tight = flavor_ == Flavor::shared && !may_leave_gaps;
  const std::vector<Size> starts = lay_out_parts(is_tight);
  const Size size = whole_pages(starts.back());

  do_together(team_, [&] {
    if (team_.rank == 0) allocate_block(size);
  });
  coll::run(team_, coll::Broadcast{Buffer::of(block_offset_), 0});
  if (team_.rank != 0) block_ = node_->map({block_offset_, size});

  own_spinlock_ = &shared_locks()[team_.rank].spinlock;
  if (!allocates(flavor_)) return;
  // Only in a row without gaps does an empty part have a place.
  const auto has_place = [&](int rank) { return is_tight || node_facts_[rank].size > 0; };
  for (int rank = 0; rank < team_.size(); ++rank)
    if (has_place(rank)) node_facts_[rank].memory_offset = block_offset_ + starts[rank];
  own_.base = has_place(team_.rank) ? block_.data() + starts[team_.rank] : nullptr;
}

// Where each rank's part begins in the block, and then where the last one ends. Parts get pages of their
// own where the standard allows, so that each lies near the core that touches it first.
std::vector<Size> WindowMemory::lay_out_parts(bool is_tight) const {
  std::vector<Size> starts{whole_pages(team_.size() * static_cast<Size>(sizeof(SharedLocks)))};
  for (const Facts& facts : node_facts_) {
    const Size size = allocates(flavor_) ? facts.size : 0;
    starts.push_back(checked_add(starts.back(), is_tight ? size : whole_pages(size)));
  }
  return starts;
}

void WindowMemory::set_up_alone() {
  if (flavor_ == Flavor::shared && team_.size() > 1)
    fail(ErrorClass::rma_shared,
         "the {} ranks of this communicator do not all share memory; pass one that MPI_Comm_split_type made "
         "with MPI_COMM_TYPE_SHARED",
         team_.size());
  if (allocates(flavor_) || flavor_ == Flavor::create) do_together(team_, [&] { allocate_alone(); });
}

// With a slot of its own wherever neighbours on the node will map the memory.
void WindowMemory::allocate_alone() {
  const Size size = allocates(flavor_) ? whole_pages(own_.size) : 0;
  const bool has_neighbours = node_ && node_->local_count() > 1;
  if (has_neighbours && (size > 0 || own_facts_.memory_offset != not_shared)) {
    allocate_block(checked_add(os::page_size(), size));
    own_facts_.locks_offset = block_offset_;
    own_spinlock_ = &reinterpret_cast<SharedLocks*>(block_.data())->spinlock;
    if (size == 0) return;
    own_facts_.memory_offset = block_offset_ + os::page_size();
    own_.base = block_.data() + os::page_size();
  } else if (size > 0) {
    private_.reset(std::aligned_alloc(os::page_size(), size));
    if (!private_) fail(ErrorClass::no_mem, "no memory is left for a window of {} bytes", own_.size);
    own_.base = private_.get();
  }
}

void WindowMemory::allocate_block(Size size) {
  owned_ = node_->allocate(size);
  block_offset_ = owned_.offset;
  block_ = node_->map(owned_);
}

void WindowMemory::discard() {
  if (owned_.size > 0) node_->discard(std::exchange(owned_, {}));
}

const Facts* WindowMemory::facts_if_shared(int rank) const {
  if (node_facts_.empty() || flavor_ == Flavor::dynamic) return nullptr;
  const Facts& facts = node_facts_[rank];
  return facts.memory_offset != not_shared || facts.size == 0 ? &facts : nullptr;
}

bool WindowMemory::is_all_shared() const {
  for (int rank = 0; rank < team_.size(); ++rank)
    if (!facts_if_shared(rank)) return false;
  return true;
}

int WindowMemory::first_shared_rank() const {
  for (int rank = 0; rank < static_cast<int>(node_facts_.size()); ++rank)
    if (facts_if_shared(rank) && node_facts_[rank].size > 0) return rank;
  return 0;
}

std::optional<View> WindowMemory::map(int rank, const Facts& facts) {
  if (rank == team_.rank) return own_view();
  if (facts.size == 0 && facts.memory_offset == not_shared && flavor_ != Flavor::dynamic) return View{};
  if (facts.memory_offset == not_shared || !node_ || !node_->local_index_of(team_.group->at(rank)))
    return std::nullopt;
  SharedLocks* slot =
      shared_locks() ? shared_locks() + rank
                     : reinterpret_cast<SharedLocks*>(map_range(facts.locks_offset, sizeof(SharedLocks)));
  return View{map_range(facts.memory_offset, facts.size), &slot->spinlock};
}

std::byte* WindowMemory::map_range(Size offset, Size size) {
  if (offset >= block_offset_ && offset + size <= block_offset_ + block_.size())
    return block_.data() + (offset - block_offset_);
  const Size lead = offset % os::page_size();
  others_.push_back(node_->map({offset - lead, whole_pages(lead + size)}));
  return others_.back().data() + lead;
}

}  // namespace weft::rma
