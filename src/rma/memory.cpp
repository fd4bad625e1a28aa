#include "rma/memory.hpp"

#include "base/checked.hpp"
#include "coll/collectives.hpp"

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

std::optional<Error> error_of(FunctionRef<void()> allocation) try {
  allocation();
  return std::nullopt;
} catch (const Error& error) {
  return Error(ErrorClass::no_mem, error.message());
}

}  // namespace

WindowMemory::WindowMemory(CollectiveTeam& team, Flavor flavor, const Part& own, bool may_leave_gaps)
    : team_(team), node_(node_memory_for(team.endpoint, flavor)), flavor_(flavor), own_(own) {
  own_info_.size = own.size;
  own_info_.unit = own.unit;
  if (has_only_local_ranks()) node_infos_.assign(team_.size(), own_info_);
  if (!is_on_one_node())
    set_up_across_nodes();
  else if (allocates(flavor_))
    allocate_on_node(may_leave_gaps);
  own_info_.address = address_of(own_.base);
}

// If the program gave the memory, one collective does all: it carries what an origin would have to ask its
// target for, and rank 0's `memory_offset` says where the locks are.
void WindowMemory::publish(Regions& regions) {
  if (!is_on_one_node() || allocates(flavor_) || team_.size() == 1) return coll::barrier(team_);
  MemoryInfo own = own_info_;
  Transport& transport = team_.endpoint.peers.at(*team_.group, (team_.rank + 1) % team_.size()).transport;
  const std::optional<RemoteKey> key = regions.key_for(own.address, own.size, transport);
  own.has_key = key.has_value();
  own.key = key.value_or(RemoteKey{});
  std::optional<Error> error;
  if (team_.rank == 0) error = error_of([&] { owned_ = node_->allocate(size_of_locks()); });
  if (owned_.size > 0) own.memory_offset = owned_.offset;

  coll::run(team_, coll::Allgather{Buffer::of(own), Buffer::of(node_infos_[0])});
  block_offset_ = std::exchange(node_infos_[0].memory_offset, not_shared);
  if (error) throw Error(*error);
  if (block_offset_ == not_shared)
    fail(ErrorClass::no_mem, "rank 0 could not get the memory for this window");
}

Size WindowMemory::size_of_locks() const {
  return whole_pages(team_.size() * static_cast<Size>(sizeof(SharedLocks)));
}

SharedLocks* WindowMemory::shared_locks() {
  assert(is_on_one_node());
  if (!block_.data())
    block_ = team_.size() == 1 ? os::Mapping::anonymous(size_of_locks())
                               : node_->map({block_offset_, size_of_locks()});
  return reinterpret_cast<SharedLocks*>(block_.data());
}

bool WindowMemory::has_only_local_ranks() const {
  if (!node_ || team_.size() > node_->local_count()) return false;
  for (int rank = 0; rank < team_.size(); ++rank)
    if (!node_->local_index_of(team_.group->at(rank))) return false;
  return true;
}

void WindowMemory::allocate_on_node(bool may_leave_gaps) {
  coll::run(team_, coll::Allgather{Buffer::of(own_info_), Buffer::of(node_infos_[0])});
  const bool is_contiguous = flavor_ == Flavor::shared && !may_leave_gaps;
  const std::vector<Size> starts = lay_out_parts(is_contiguous);
  const Size size = whole_pages(starts.back());

  if (team_.size() == 1) {
    // Nobody else maps the window, so it is private to a forked child too, as on the other MPIs.
    fail_if_any_failed(error_of([&] { block_ = os::Mapping::anonymous(size); }));
  } else {
    std::optional<Error> error;
    if (team_.rank == 0) error = error_of([&] { owned_ = node_->allocate(size); });
    SharedBlock block = owned_;
    coll::run(team_, coll::Broadcast{Buffer::of(block), 0});
    fail_if_any_failed(error ? error : error_of([&] { block_ = node_->map(block); }));
    block_offset_ = block.offset;
    // The program reaches the other ranks' parts only in a shared window. A small block is not split, because
    // a process can have only so many mappings.
    if (flavor_ == Flavor::shared || size <= MiB)
      block_.include_in_core_files(0, size);
    else
      block_.include_in_core_files(starts[team_.rank], own_.size);
  }

  own_spinlock_ = &shared_locks()[team_.rank].spinlock;
  // An empty part has an address only in a contiguous window.
  const auto has_address = [&](int rank) { return is_contiguous || node_infos_[rank].size > 0; };
  for (int rank = 0; rank < team_.size(); ++rank)
    if (has_address(rank)) node_infos_[rank].memory_offset = block_offset_ + starts[rank];
  own_.base = has_address(team_.rank) ? block_.data() + starts[team_.rank] : nullptr;
}

// The offset of each rank's part in the block, followed by the end of the last part. Parts get pages of their
// own where the standard allows, so that each lies near the core that touches it first.
std::vector<Size> WindowMemory::lay_out_parts(bool is_contiguous) const {
  std::vector<Size> starts{size_of_locks()};
  for (const MemoryInfo& info : node_infos_)
    starts.push_back(checked_add(starts.back(), is_contiguous ? info.size : whole_pages(info.size)));
  return starts;
}

void WindowMemory::set_up_across_nodes() {
  if (flavor_ == Flavor::shared && team_.size() > 1)
    fail(ErrorClass::rma_shared,
         "the {} ranks of this communicator do not all share memory; pass one that MPI_Comm_split_type made "
         "with MPI_COMM_TYPE_SHARED",
         team_.size());
  if (allocates(flavor_)) fail_if_any_failed(error_of([&] { allocate_own_part(); }));
}

// If the node has other ranks, they may map the memory, and a page before it holds this rank's SharedLocks.
void WindowMemory::allocate_own_part() {
  if (own_.size == 0) return;
  const Size size = whole_pages(own_.size);
  if (!node_ || node_->local_count() == 1) {
    block_ = os::Mapping::anonymous(size);
    own_.base = block_.data();
    return;
  }
  owned_ = node_->allocate(checked_add(os::page_size(), size));
  block_ = node_->map(owned_);
  block_.include_in_core_files(0, block_.size());
  own_spinlock_ = &reinterpret_cast<SharedLocks*>(block_.data())->spinlock;
  own_info_.memory_offset = owned_.offset + os::page_size();
  own_.base = block_.data() + os::page_size();
}

// Collective, so that no rank is left waiting for one that could not get its memory.
void WindowMemory::fail_if_any_failed(const std::optional<Error>& own_error) {
  int failed = own_error ? team_.rank : -1;
  coll::run(team_,
            coll::Allreduce{coll::in_place, {&failed, 1, &Datatype::predefined(TypeId::mpi_int)}, OpId::max});
  if (failed < 0) return;
  discard();
  if (own_error) throw Error(*own_error);
  fail(ErrorClass::no_mem, "rank {} could not get the memory for this window", failed);
}

void WindowMemory::discard() {
  if (owned_.size > 0) node_->discard(std::exchange(owned_, {}));
}

const MemoryInfo* WindowMemory::info_if_shared(int rank) const {
  const MemoryInfo* info = info_if_known(rank);
  return info && (info->memory_offset != not_shared || info->size == 0) ? info : nullptr;
}

bool WindowMemory::is_all_shared() const { return is_on_one_node() && allocates(flavor_); }

int WindowMemory::first_shared_rank() const {
  for (int rank = 0; rank < static_cast<int>(node_infos_.size()); ++rank)
    if (info_if_shared(rank) && node_infos_[rank].size > 0) return rank;
  return 0;
}

std::optional<View> WindowMemory::map(int rank, const MemoryInfo& info) {
  if (rank == team_.rank) return own_view();
  if (info.size == 0 && info.memory_offset == not_shared && flavor_ != Flavor::dynamic) return View{};
  if (info.memory_offset == not_shared || !node_ || !node_->local_index_of(team_.group->at(rank)))
    return std::nullopt;
  if (is_on_one_node())
    return View{block_.data() + (info.memory_offset - block_offset_), &shared_locks()[rank].spinlock};
  const Size page = os::page_size();
  std::byte* start =
      others_.emplace_back(node_->map({info.memory_offset - page, page + whole_pages(info.size)})).data();
  return View{start + page, &reinterpret_cast<SharedLocks*>(start)->spinlock};
}

}  // namespace weft::rma
