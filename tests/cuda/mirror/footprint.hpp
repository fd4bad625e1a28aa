// The host memory that a buffer argument covers. Invalid arguments cover none, and so reach the library as
// they are.
#pragma once

#include <mpi.h>

#include <optional>
#include <vector>

#include "range.hpp"

namespace mirror {

struct Extents {
  static std::optional<Extents> of(MPI_Datatype type);
  // From the first byte of the elements to their last. Nothing if the numbers overflow.
  std::optional<Range> range_of(Address base, MPI_Count count) const;

  MPI_Count extent, true_lower_bound, true_extent;
};

class Footprint {
 public:
  Footprint() = default;
  Footprint(const void* base, MPI_Count count, MPI_Datatype type) { add(base, 0, 0, count, type); }

  // Of a v form.
  template <class Count, class Displacement>
  Footprint(const void* base, MPI_Count blocks, const Count* counts, const Displacement* displacements,
            MPI_Datatype type) {
    for (int i = 0; i < blocks && base != MPI_IN_PLACE && counts && displacements; ++i)
      add(base, displacements[i], 0, counts[i], type);
  }
  // Of a w form.
  template <class Count, class Displacement>
  Footprint(const void* base, MPI_Count blocks, const Count* counts, const Displacement* displacements,
            const MPI_Datatype* types) {
    for (int i = 0; i < blocks && base != MPI_IN_PLACE && counts && displacements && types; ++i)
      add(base, 0, displacements[i], counts[i], types[i]);
  }

  void add(const Footprint& other) {
    blocks_.insert(blocks_.end(), other.blocks_.begin(), other.blocks_.end());
  }

  bool is_empty() const { return blocks_.empty(); }
  // In order. Blocks that are less than a page apart are joined, with what lies between them.
  std::vector<Range> ranges() const;

 private:
  void add(const void* base, MPI_Count elements_before, MPI_Count bytes_before, MPI_Count count,
           MPI_Datatype type);

  std::vector<Range> blocks_;
  bool is_valid_ = true;
};

// Negative, which is no valid count, if it overflows.
inline MPI_Count product(MPI_Count count, MPI_Count blocks) {
  MPI_Count result = 0;
  return __builtin_mul_overflow(count, blocks, &result) ? -1 : result;
}

}  // namespace mirror
