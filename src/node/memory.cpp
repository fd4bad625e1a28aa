#include "node/memory.hpp"

#include <sys/resource.h>

#include <bit>
#include <cassert>

namespace weft {
namespace {

constexpr Size largest_node_file = Size{1} << 48;

// A sparse file costs nothing, but the kernel kills a process that grows one past `ulimit -f`.
Size node_file_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_FSIZE, &limit);
  return static_cast<Size>(std::min<rlim_t>(limit.rlim_cur, largest_node_file));
}

// Unlike ftruncate, this cannot shrink a file that another rank has grown meanwhile.
void grow_node_file(int file, Size size) {
  if (TEMP_FAILURE_RETRY(::fallocate(file, 0, size - 1, 1)) != 0)
    fail_system("cannot grow the node's shared memory");
}

os::Mapping map_fixed_part(int file, Size used, Size ranks) {
  const Size buffers = std::min(ranks, NodePolicy::copy_ahead_buffers);
  const Size size = round_up(used + buffers * Size{sizeof(CopyAheadBuffer)}, os::page_size());
  if (const Size limit = node_file_limit(); limit < size)
    fail(ErrorClass::no_mem,
         "shared memory needs a file size limit of at least {} bytes, but `ulimit -f` allows {}", size,
         limit);
  grow_node_file(file, size);
  return {file, 0, size};
}

}  // namespace

NodeMemory::NodeMemory(const Identity& identity, const NodePolicy& policy, const os::Scheduler& clock,
                       os::Descriptor file, Size transport_size)
    : identity_(identity),
      policy_(policy),
      clock_(clock),
      node_(identity.placement.node_of(identity.self.rank)),
      local_index_(identity.placement.local_index(identity.self.rank)),
      local_count_(identity.placement.ranks_on(node_)),
      file_(std::move(file)),
      transport_offset_(
          round_up(local_count_ * (status_page_size + Size{sizeof(Echo) + sizeof(Doorbell::Record)}) +
                       Size{sizeof(NodeHeader)},
                   os::page_size())),
      fixed_part_(map_fixed_part(file_.get(), transport_offset_ + transport_size, local_count_)),
      echoes_(reinterpret_cast<Echo*>(fixed_part_.data() + local_count_ * status_page_size)),
      doorbell_(std::span(reinterpret_cast<Doorbell::Record*>(echoes_ + local_count_), local_count_),
                local_index_, clock) {
  register_rank_process(file_.get(), local_index_);
  const std::uint64_t own = policy_.agreement_hash();
  if (std::uint64_t first = 0; !header().policy_hash.compare_exchange_strong(first, own) && first != own)
    fail(ErrorClass::other,
         "private_ring_memory or the coll_* values in WEFT_NODE_TUNING differ between the ranks on {}",
         identity_.host);
}

Activity NodeMemory::activity_of(ProcessId peer) const {
  const std::optional<int> index = local_index_of(peer);
  return index ? echoes_[*index].activity.load(std::memory_order_relaxed) : Activity::computing;
}

bool NodeMemory::is_serving(ProcessId peer) const {
  const std::optional<int> index = local_index_of(peer);
  return index && echoes_[*index].is_serving.load(std::memory_order_relaxed);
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
  assert(size > 0);
  NodeHeader& shared = header();
  const Size limit = node_file_limit();
  Size unset = 0;
  shared.granule_size.compare_exchange_strong(unset,
                                              round_up(limit / GranuleMap::capacity + 1, os::page_size()));
  const Size granule = shared.granule_size;
  const Size end = std::clamp<Size>((limit - fixed_part_.size()) / granule, 0, GranuleMap::capacity);
  const Size count = (size - 1) / granule + 1;

  // Under a limit, taking the lowest free offsets keeps the free space in one piece. Without one, offsets are
  // reused as late as possible, since a forked child may still map a block that was discarded.
  std::optional<Size> first;
  if (limit == largest_node_file) first = shared.granules.claim(count, shared.next_granule, end);
  if (!first) first = shared.granules.claim(count, 0, end);
  if (!first)
    fail(ErrorClass::no_mem,
         "cannot allocate {} bytes of shared memory: the node's ranks can have {} bytes in all (see `ulimit "
         "-f`)",
         size, end * granule);
  shared.next_granule = *first + count;

  const SharedBlock block{fixed_part_.size() + *first * granule, round_up(size, os::page_size())};
  if (block.offset + block.size <= known_file_size_) return block;
  const Size grown = std::min<Size>(limit, std::bit_ceil<std::uint64_t>(block.offset + block.size));
  try {
    grow_node_file(file_.get(), grown);
  } catch (...) {
    shared.granules.release(*first, count);
    throw;
  }
  known_file_size_ = grown;
  return block;
}

void NodeMemory::discard(const SharedBlock& block) const {
  const Size granule = header().granule_size;
  assert(granule > 0 && (block.offset - fixed_part_.size()) % granule == 0);
  const Size count = divide_up(block.size, granule);
  // Pages that could not be freed are not zeroed either, so they must not be allocated again.
  constexpr int punch = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
  if (TEMP_FAILURE_RETRY(::fallocate(file_.get(), punch, block.offset, count * granule)) == 0)
    header().granules.release((block.offset - fixed_part_.size()) / granule, count);
}

}  // namespace weft
