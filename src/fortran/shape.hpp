// The memory layout of a Fortran array section.
#pragma once

#include <vector>

#include "fortran/arguments.hpp"

namespace weft::fortran {

bool is_contiguous(const ArrayDescriptor& array);

// Contiguous runs of equal length, repeated along each dimension.
class Shape {
 public:
  explicit Shape(const ArrayDescriptor& array);

  MPI_Count run() const { return run_; }
  MPI_Count bytes() const;

  void gather(std::byte* to) const;
  void scatter(const std::byte* from) const;

  // A committed datatype for the first `count` items of `type`, whose `extent` divides a run.
  MPI_Datatype describe(MPI_Count count, MPI_Datatype type, MPI_Count extent) const;

 private:
  struct Dimension {
    MPI_Count length;
    MPI_Count stride;  // in bytes
  };

  template <class Visit>
  void each_run(std::size_t rank, std::byte* start, Visit& visit) const;

  std::byte* base_;
  MPI_Count run_;
  std::vector<Dimension> dimensions_;  // the innermost first
};

}  // namespace weft::fortran
