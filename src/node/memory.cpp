#include "node/memory.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/error.hpp"

namespace weft {
namespace {

// A sparse file costs nothing, but the kernel kills a process that grows one past `ulimit -f`.
Size grow_to_largest(int file, Size least) {
  rlimit limit{};
  ::getrlimit(RLIMIT_FSIZE, &limit);
  const auto size = static_cast<Size>(std::min<rlim_t>(limit.rlim_cur, rlim_t{1} << 60));
  if (size < least)
    fail(ErrorClass::no_mem,
         "shared memory needs a file size limit of at least {} bytes, but `ulimit -f` allows {}", least,
         size);
  if (::ftruncate(file, size) != 0) fail_system("cannot size the node's shared memory");
  return size;
}

}  // namespace

NodeMemory::NodeMemory(const Identity& identity, const NodePolicy& policy, const os::Scheduler& clock,
                       os::Descriptor file, Size fixed_size)
    : identity_(identity),
      policy_(policy),
      clock_(clock),
      node_(identity.placement.node_of(identity.self.rank)),
      local_index_(identity.placement.local_index(identity.self.rank)),
      local_count_(identity.placement.ranks_on(node_)),
      file_(std::move(file)),
      fixed_offset_(round_up(local_count_ * (status_page_size + Size{sizeof(Echo) + sizeof(Doorbell::Post)}) +
                                 Size{sizeof(NodeHeader)},
                             os::page_size())),
      file_size_(grow_to_largest(file_.get(), fixed_offset_ + fixed_size)),
      front_(file_.get(), 0, round_up(fixed_offset_ + fixed_size, os::page_size())),
      echoes_(reinterpret_cast<Echo*>(front_.data() + local_count_ * status_page_size)),
      doorbell_(reinterpret_cast<Doorbell::Post*>(echoes_ + local_count_), local_index_) {
  check_policies_agree();
  const Size pages_each = (file_size_ - front_.size()) / os::page_size() / local_count_;
  next_offset_ = front_.size() + local_index_ * pages_each * os::page_size();
  range_end_ = next_offset_ + pages_each * os::page_size();
}

void NodeMemory::check_policies_agree() const {
  const std::uint64_t own = policy_.agreement_hash();
  if (std::uint64_t first = 0; !header().policy_hash.compare_exchange_strong(first, own) && first != own)
    fail(ErrorClass::other, "the coll_* values in WEFT_NODE_TUNING differ between the ranks on {}",
         identity_.host);
}

bool NodeMemory::is_far(ProcessId peer, Size size) {
  const std::optional<int> index = local_index_of(peer);
  return index && is_far(distance_to(*index), *index, size);
}

std::optional<int> NodeMemory::local_index_of(ProcessId process) const {
  const Placement& placement = identity_.placement;
  if (process.job != identity_.self.job || placement.node_of(process.rank) != node_) return std::nullopt;
  return placement.local_index(process.rank);
}

ProcessId NodeMemory::process_at(int local_index) const {
  return {identity_.self.job, identity_.placement.rank_at(node_, local_index)};
}

SharedBlock NodeMemory::allocate(Size size) {
  if (size > range_end_ - next_offset_)
    fail(ErrorClass::no_mem,
         "cannot allocate {} bytes of shared memory: this rank has {} left (see `ulimit -f`)", size,
         range_end_ - next_offset_);
  const SharedBlock block{next_offset_, round_up(size, os::page_size())};
  next_offset_ += block.size;
  return block;
}

os::Mapping NodeMemory::map(const SharedBlock& block) const {
  return {file_.get(), block.offset, block.size};
}

void NodeMemory::discard(const SharedBlock& block) const {
  ::fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, block.offset, block.size);
}

std::byte* NodeMemory::allocate_mapped(Size size) {
  const SharedBlock block = allocate(std::max<Size>(size, 1));
  os::Mapping mapping = map(block);
  std::byte* start = mapping.data();
  mapped_.emplace(start, Mapped{block, std::move(mapping)});
  return start;
}

bool NodeMemory::free_mapped(void* start) {
  const auto found = mapped_.find(static_cast<const std::byte*>(start));
  if (found == mapped_.end()) return false;
  discard(found->second.block);
  mapped_.erase(found);
  return true;
}

std::optional<NodeMemory::Place> NodeMemory::place_of(const void* start, Size size) const {
  auto after = mapped_.upper_bound(static_cast<const std::byte*>(start));
  if (after == mapped_.begin()) return std::nullopt;
  const auto& [block_start, mapped] = *--after;
  const Size skipped = static_cast<const std::byte*>(start) - block_start;
  if (skipped > mapped.block.size || size > mapped.block.size - skipped) return std::nullopt;
  return Place{mapped.block, block_start};
}

std::optional<Size> NodeMemory::locate(const void* start, Size size) const {
  const auto place = place_of(start, size);
  if (!place) return std::nullopt;
  return place->block.offset + (static_cast<const std::byte*>(start) - place->block_start);
}

}  // namespace weft
