// The mirrors of one MPI operation, from its call to its completion. Any thread may complete it.
#pragma once

#include <list>
#include <mutex>

#include "footprint.hpp"
#include "mirror.hpp"

namespace mirror {

class Operation {
 public:
  struct Partitions {
    Address base;
    int number;
    MPI_Count count;
    Extents extents;
  };

  // Returns the mirror's shift.
  Address add(const Footprint& footprint, bool is_writable);
  void set_partitions(const Partitions& partitions) { partitions_ = partitions; }
  void make_persistent();

  bool is_empty() const { return mirrors_.empty(); }
  bool is_active() const;

  // These do nothing if they are called out of turn, as by a test of errors.
  void start();
  void mark_ready(int partition);
  void mark_arrived(int partition);
  void complete();

 private:
  Range range_of(int partition, bool is_received) const;

  mutable std::mutex mutex_;
  std::list<Mirror> mirrors_;
  std::optional<Partitions> partitions_;
  bool is_persistent_ = false, is_active_ = true;
};

using OperationPtr = std::shared_ptr<Operation>;

}  // namespace mirror
