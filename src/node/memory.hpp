// The memory that a job's ranks on one node share: one sparse memfd, of which each rank owns a range.
//
// A block is named by its offset, so sharing one takes no more than telling a number. Offsets are never
// used twice, so a new block is all zeros and a stale name reaches nothing of value.
#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <unordered_map>

#include "bootstrap/bootstrap.hpp"
#include "node/distance_probe.hpp"
#include "node/doorbell.hpp"
#include "node/policy.hpp"
#include "os/core_turns.hpp"
#include "os/mapping.hpp"

namespace weft {

// The same on every rank of the node.
struct SharedBlock {
  Size offset = 0;
  Size size = 0;
};

class NodeMemory : Pinned {
 public:
  // The file begins with the status pages, the doorbells, the cores' turns and `fixed_size` bytes for the
  // transport.
  NodeMemory(const Identity& identity, const NodePolicy& policy, const os::Scheduler& clock,
             os::Descriptor file, Size fixed_size);

  const NodePolicy& policy() const { return policy_; }
  int local_index() const { return local_index_; }
  int local_count() const { return local_count_; }
  // Nothing if the process does not share this memory.
  std::optional<int> local_index_of(ProcessId process) const;
  ProcessId process_at(int local_index) const;

  // Whole pages, zeroed. They take up memory once they are touched.
  SharedBlock allocate(Size size);
  // Any rank may map any block, or any whole pages of one.
  os::Mapping map(const SharedBlock& block) const;
  // Gives the pages back to the system. Any one rank calls it, when no rank needs them any more.
  void discard(const SharedBlock& block) const;

  // For MPI_Alloc_mem: a block that stays mapped here, and that `locate` can find by its address.
  std::byte* allocate_mapped(Size size);
  // False if `start` did not come from allocate_mapped.
  bool free_mapped(void* start);
  // The offset of this range in the file, if it lies within one block of allocate_mapped.
  std::optional<Size> locate(const void* start, Size size) const;
  struct Place {
    SharedBlock block;
    const std::byte* block_start;
  };
  std::optional<Place> place_of(const void* start, Size size) const;

  // Call after a store that the rank may be waiting for. It costs one load unless the rank sleeps.
  void wake(int local_index) { doorbell_.ring_if_asleep(local_index); }

  // True if `peer` is on this node and far from this rank, for a payload of `size` bytes that is about to be
  // written. See distance_probe.hpp.
  bool is_far(ProcessId peer, Size size);
  bool is_far(DistanceProbe& probe, int local_index, Size size) const {
    return probe.is_far_for(size, echoes_[local_index].count, policy_, clock_);
  }
  DistanceProbe& distance_to(int local_index) { return distances_[local_index]; }
  // Call after reading a large payload.
  void advance_echo() { echoes_[local_index_].count.store(++own_echo_, std::memory_order_relaxed); }

  // True for the first rank of the node that asks, so that a warning about collectives is printed once.
  bool claim_warning() { return !header().has_warned.exchange(true); }

  // True while a CacheBypass lives.
  bool bypasses_caches() const { return cache_bypasses_ > 0; }

  Doorbell& doorbell() { return doorbell_; }
  os::CoreTurns& core_turns() const { return header().core_turns; }
  std::byte* fixed_area() const { return front_.data() + fixed_offset_; }

 private:
  friend class CacheBypass;

  struct alignas(2 * cache_line) Echo {
    std::atomic<std::uint32_t> count;
  };
  struct NodeHeader {
    std::atomic<std::uint64_t> policy_hash;  // of the first rank to start
    std::atomic<bool> has_warned;
    os::CoreTurns core_turns;
  };
  struct Mapped {
    SharedBlock block;
    os::Mapping mapping;
  };

  NodeHeader& header() const { return reinterpret_cast<NodeHeader*>(fixed_area())[-1]; }
  void check_policies_agree() const;

  const Identity& identity_;
  const NodePolicy& policy_;
  const os::Scheduler& clock_;
  const int node_;
  const int local_index_;
  const int local_count_;
  os::Descriptor file_;
  const Size fixed_offset_;
  const Size file_size_;
  os::Mapping front_;
  Echo* const echoes_;
  Doorbell doorbell_;
  std::uint32_t own_echo_ = 0;
  std::unordered_map<int, DistanceProbe> distances_;  // by local index
  int cache_bypasses_ = 0;
  Size next_offset_;
  Size range_end_;
  std::map<const std::byte*, Mapped> mapped_;
};

// While one lives, large payloads from the node's other ranks are received with uncached stores. A collective
// holds one if it moves more data than the caches can hold.
class CacheBypass : Pinned {
 public:
  // Does nothing if `memory` is null or the bypass is not wanted.
  CacheBypass(NodeMemory* memory, bool is_wanted) : memory_(is_wanted ? memory : nullptr) {
    if (memory_) ++memory_->cache_bypasses_;
  }
  ~CacheBypass() {
    if (memory_) --memory_->cache_bypasses_;
  }

 private:
  NodeMemory* const memory_;
};

}  // namespace weft
