// The memory that a job's ranks on one node share: one sparse memfd.
//
// The file begins with a fixed part, which every rank maps: the status pages, each rank's doorbell and its
// echo (see distance_probe.hpp), a header for the whole node, the transport's area and the copy-ahead
// buffers. Behind that, any rank can allocate blocks, for windows and shared collective segments. A block is
// named by its offset, so a rank shares one by sending a number.
#pragma once

#include "bootstrap/bootstrap.hpp"
#include "node/copy_ahead.hpp"
#include "node/distance_probe.hpp"
#include "node/doorbell.hpp"
#include "node/granule_map.hpp"
#include "node/rank_process.hpp"
#include "node/yield_times.hpp"
#include "os/mapping.hpp"

namespace weft {

// A range of the memfd. It is the same on every rank of the node.
struct SharedBlock {
  Size offset = 0;
  Size size = 0;
};

class NodeMemory : NonMovable {
 public:
  // `transport_size` is the size of the transport's area. No rank waits for another here.
  NodeMemory(const Identity& identity, const NodePolicy& policy, const os::Scheduler& clock,
             os::Descriptor file, Size transport_size);

  const NodePolicy& policy() const { return policy_; }

  // A local index is a rank's position among the job's ranks on its node.
  int local_index() const { return local_index_; }
  int local_count() const { return local_count_; }
  // Nothing if the process does not share this memory.
  std::optional<int> local_index_of(ProcessId process) const;
  ProcessId process_at(int local_index) const;
  // Only for a rank that is known to have started.
  RankProcess find_process(int local_index) const { return find_rank_process(file_.get(), local_index); }

  // Whole pages, zeroed. They take up memory once they are touched.
  SharedBlock allocate(Size size);
  // Any rank may map any block, or any whole pages of one. The mapping is left out of core files.
  os::Mapping map(const SharedBlock& block) const { return {file_.get(), block.offset, block.size}; }
  // Frees the pages, and the offsets for another block. Exactly one rank calls it, whichever that is, and no
  // rank may touch the block afterwards.
  void discard(const SharedBlock& block) const;

  // Call after a store that the rank may be waiting for. It costs one load unless the rank sleeps.
  void wake(int local_index) { doorbell_.ring_if_asleep(doorbell_.record(local_index)); }

  std::atomic<Activity>& own_activity() { return echoes_[local_index_].activity; }
  Activity activity_of(ProcessId peer) const;
  // A rank that is in a wait answers its peers at once.
  bool is_waiting(ProcessId peer) const { return activity_of(peer) == Activity::waiting; }
  // Set while a rank's progress thread has taken over, and answers its peers as soon as it is woken.
  std::atomic<bool>& own_serving_flag() { return echoes_[local_index_].is_serving; }
  bool is_serving(ProcessId peer) const;
  // On a large node, several ranks share one.
  CopyAheadBuffer& copy_ahead_buffer(int local_index) const {
    auto* end = reinterpret_cast<CopyAheadBuffer*>(fixed_part_.data() + fixed_part_.size());
    return end[-1 - local_index % NodePolicy::copy_ahead_buffers];
  }
  // Set while a rank has cancelled a send and had no answer, so that it may take back the send's buffer.
  std::atomic<bool>& cancelling_flag(int local_index) { return echoes_[local_index].is_cancelling; }

  // True if the rank of `local_index` is far from this one, for a payload of `size` bytes that is about to be
  // written. See distance_probe.hpp.
  bool is_far(DistanceProbe& probe, int local_index, Size size) const {
    return probe.is_far_for(size, echoes_[local_index].count, policy_, clock_);
  }
  // Call after reading a large payload.
  void advance_echo() { echoes_[local_index_].count.store(++own_echo_, std::memory_order_relaxed); }

  // True for the first rank of the node that asks, so that a warning about collectives is printed once.
  bool claim_warning() { return !header().has_warned.exchange(true); }

  // The size of all shared collective segments on the node.
  std::atomic<Size>& segment_bytes() const { return header().segment_bytes; }

  // True while a CacheBypass lives.
  bool bypasses_caches() const { return cache_bypasses_ > 0; }

  Doorbell& doorbell() { return doorbell_; }
  YieldTimes& yield_times() const { return header().yield_times; }
  std::byte* transport_area() const { return fixed_part_.data() + transport_offset_; }

 private:
  friend class CacheBypass;

  struct alignas(interference_size) Echo {
    std::atomic<std::uint32_t> count;
    alignas(interference_size) std::atomic<Activity> activity;  // apart, because it changes far more often
    std::atomic<bool> is_serving, is_cancelling;
  };
  struct NodeHeader {
    GranuleMap granules;
    std::atomic<Size> granule_size;          // set by the first allocation
    std::atomic<Size> next_granule;          // the one behind the latest block
    std::atomic<std::uint64_t> policy_hash;  // of the first rank to start
    std::atomic<Size> segment_bytes;
    std::atomic<bool> has_warned;
    YieldTimes yield_times;
  };

  NodeHeader& header() const { return reinterpret_cast<NodeHeader*>(transport_area())[-1]; }

  const Identity& identity_;
  const NodePolicy& policy_;
  const os::Scheduler& clock_;
  const int node_;
  const int local_index_;
  const int local_count_;
  const os::Descriptor file_;
  const Size transport_offset_;
  const os::Mapping fixed_part_;
  Size known_file_size_ = 0;  // other ranks may have grown the file further
  Echo* const echoes_;
  Doorbell doorbell_;
  std::uint32_t own_echo_ = 0;
  int cache_bypasses_ = 0;
};

// While one lives, large payloads from the node's other ranks are received with uncached stores. A collective
// or a rendezvous holds one if this rank is about to receive more data than the caches can hold.
class CacheBypass : NonMovable {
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

// How a simulated rank gets node memory: the simulator's scheduler implements this interface. Node memory
// costs each rank a descriptor and a mapping, and one process has too few of those for thousands of ranks. So
// a simulated rank gets it only when it calls MPI_Win_allocate_shared.
class MemoryOnRequest {
 public:
  virtual NodeMemory& node_memory() = 0;

 protected:
  ~MemoryOnRequest() = default;
};

}  // namespace weft
