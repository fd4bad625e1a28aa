// One array of T on each rank, in every kind of window, so that a test is written once for all.
#pragma once

#include <cstdlib>
#include <cstring>
#include <vector>

#include "../harness.hpp"

enum class Kind { create, alloc_mem, mixed, allocate, shared, dynamic };

inline int next_rank() { return (test::rank + 1) % test::size; }
inline int previous_rank() { return (test::rank + test::size - 1) % test::size; }

inline bool world_shares_memory() {
  MPI_Comm node = MPI_COMM_NULL;
  int size = 0;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Comm_size(node, &size);
  MPI_Comm_free(&node);
  return size == test::size;
}

inline std::vector<Kind> kinds() {
  std::vector<Kind> all{Kind::create, Kind::alloc_mem, Kind::mixed, Kind::allocate, Kind::dynamic};
  if (world_shares_memory()) all.push_back(Kind::shared);
  return all;
}

inline MPI_Group group_of(const std::vector<int>& ranks) {
  MPI_Group world = MPI_GROUP_NULL;
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Comm_group(MPI_COMM_WORLD, &world);
  MPI_Group_incl(world, static_cast<int>(ranks.size()), ranks.data(), &group);
  MPI_Group_free(&world);
  return group;
}

template <class T>
class Exposed {
 public:
  Exposed(Kind kind, MPI_Aint count) : kind_(kind), bases_(test::size) {
    const MPI_Aint bytes = count * static_cast<MPI_Aint>(sizeof(T));
    if (kind == Kind::allocate)
      MPI_Win_allocate(bytes, sizeof(T), MPI_INFO_NULL, MPI_COMM_WORLD, &data, &win);
    else if (kind == Kind::shared)
      MPI_Win_allocate_shared(bytes, sizeof(T), MPI_INFO_NULL, MPI_COMM_WORLD, &data, &win);
    else
      expose_own_memory(bytes);
    std::memset(static_cast<void*>(data), 0, bytes);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  Exposed(const Exposed&) = delete;
  Exposed& operator=(const Exposed&) = delete;

  ~Exposed() {
    MPI_Win_free(&win);
    if (uses_alloc_mem())
      MPI_Free_mem(memory_);
    else
      std::free(memory_);
  }

  // The displacement of an element.
  MPI_Aint at(int rank, MPI_Aint index = 0) const {
    return kind_ == Kind::dynamic ? bases_[rank] + index * static_cast<MPI_Aint>(sizeof(T)) : index;
  }

  // After accesses in passive epochs.
  T settled(MPI_Aint index = 0) const {
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, test::rank, 0, win);
    const T value = data[index];
    MPI_Win_unlock(test::rank, win);
    MPI_Barrier(MPI_COMM_WORLD);
    return value;
  }

  T* data = nullptr;
  MPI_Win win = MPI_WIN_NULL;

 private:
  bool uses_alloc_mem() const {
    return kind_ == Kind::alloc_mem || (kind_ == Kind::mixed && test::rank % 2 == 0);
  }

  void expose_own_memory(MPI_Aint bytes) {
    constexpr MPI_Aint lead = 70'000 * sizeof(T);  // off a page's start
    if (uses_alloc_mem())
      MPI_Alloc_mem(lead + bytes, MPI_INFO_NULL, &memory_);
    else
      memory_ = std::malloc(lead + bytes);
    data = reinterpret_cast<T*>(static_cast<char*>(memory_) + lead);
    if (kind_ != Kind::dynamic) {
      MPI_Win_create(data, bytes, sizeof(T), MPI_INFO_NULL, MPI_COMM_WORLD, &win);
      return;
    }
    // In two regions that touch.
    MPI_Aint base = 0;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_attach(win, data, bytes / 3);
    MPI_Win_attach(win, reinterpret_cast<char*>(data) + bytes / 3, bytes - bytes / 3);
    MPI_Get_address(data, &base);
    MPI_Allgather(&base, 1, MPI_AINT, bases_.data(), 1, MPI_AINT, MPI_COMM_WORLD);
  }

  Kind kind_;
  void* memory_ = nullptr;
  std::vector<MPI_Aint> bases_;
};
