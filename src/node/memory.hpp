// The memory that a job's ranks on one node share: one sparse memfd, of which each rank owns a range.
//
// A block is named by its offset, so sharing one takes no more than telling a number. Offsets are never
// used twice, so a new block is all zeros and a stale name reaches nothing of value.
#pragma once

#include <atomic>
#include <map>
#include <optional>

#include "bootstrap/bootstrap.hpp"
#include "node/doorbell.hpp"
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
  NodeMemory(const Identity& identity, os::Descriptor file, Size fixed_size);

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

  Doorbell& doorbell() { return doorbell_; }
  os::CoreTurns& core_turns() const { return reinterpret_cast<os::CoreTurns*>(fixed_area())[-1]; }
  std::byte* fixed_area() const { return front_.data() + fixed_offset_; }

 private:
  struct Mapped {
    SharedBlock block;
    os::Mapping mapping;
  };

  const Identity& identity_;
  const int node_;
  const int local_index_;
  const int local_count_;
  os::Descriptor file_;
  const Size fixed_offset_;
  const Size file_size_;
  os::Mapping front_;
  Doorbell doorbell_;
  Size next_offset_;
  Size range_end_;
  std::map<const std::byte*, Mapped> mapped_;
};

}  // namespace weft
