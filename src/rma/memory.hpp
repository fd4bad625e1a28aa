// Allocates a window's memory, and maps that of other ranks where loads and stores can reach it.
//
// If all ranks of a window are on one node, they exchange the sizes and addresses of their parts, and share
// one block of node memory. It holds the SharedLocks of each rank, and then the parts if the window allocates
// them. Across nodes nothing is exchanged: an origin asks a target when it first accesses it.
#pragma once

#include "coll/collective_team.hpp"
#include "node/memory.hpp"
#include "rma/node_locks.hpp"
#include "rma/regions.hpp"

namespace weft::rma {

enum class Flavor : std::uint8_t { create, allocate, shared, dynamic };

// One rank's memory in a window.
struct Part {
  void* base = nullptr;
  Size size = 0;
  Size unit = 1;  // the displacement unit in bytes
  Device* device = nullptr;
};

// A rank's memory as this process sees it.
struct View {
  std::byte* base = nullptr;
  Spinlock* spinlock = nullptr;
};

class WindowMemory : NonMovable {
 public:
  // Collective if the window allocates. `own.base` counts only for Flavor::create.
  WindowMemory(CollectiveTeam& team, Flavor flavor, const Part& own, bool may_leave_gaps);

  // Collective, and the last step in making a window: other ranks may access this one's memory during it.
  void publish(Regions& regions);
  // Frees the shared block. Call it after a barrier, when no rank will touch the window again.
  void discard();

  Flavor flavor() const { return flavor_; }
  const Part& own_part() const { return own_; }
  const MemoryInfo& own_info() const { return own_info_; }
  View own_view() const { return {static_cast<std::byte*>(own_.base), own_spinlock_}; }

  bool is_on_one_node() const { return !node_infos_.empty(); }
  // One for each rank, if the window is on one node. The first call may have to map them.
  SharedLocks* shared_locks();
  // Null if the target must be asked.
  const MemoryInfo* info_if_known(int rank) const {
    return is_on_one_node() && flavor_ != Flavor::dynamic ? &node_infos_[rank] : nullptr;
  }
  // Null unless the window is on one node and no access to `rank` needs a message.
  const MemoryInfo* info_if_shared(int rank) const;
  // The first rank whose part is shared and not empty, or else rank 0.
  int first_shared_rank() const;
  // True if the window is on one node and allocates its memory. All ranks get the same answer.
  bool is_all_shared() const;
  // True if other ranks must send messages to reach this one's memory or its lock.
  bool needs_service() const { return !info_if_shared(team_.rank); }
  // Nothing if loads and stores cannot reach that rank.
  std::optional<View> map(int rank, const MemoryInfo& info);

 private:
  bool has_only_local_ranks() const;
  void allocate_on_node(bool may_leave_gaps);
  Size size_of_locks() const;
  std::vector<Size> lay_out_parts(bool is_contiguous) const;
  void set_up_across_nodes();
  void allocate_own_part();
  void fail_if_any_failed(const std::optional<Error>& own_error);

  CollectiveTeam& team_;
  NodeMemory* const node_;
  const Flavor flavor_;
  Part own_;
  MemoryInfo own_info_;
  Spinlock* own_spinlock_ = nullptr;
  std::vector<MemoryInfo> node_infos_;
  SharedBlock owned_;  // empty unless this rank allocated `block_`
  os::Mapping block_;  // SharedLocks, then the memory that the window allocated
  Size block_offset_ = 0;
  std::vector<os::Mapping> others_;
};

}  // namespace weft::rma
