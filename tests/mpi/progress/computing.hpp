// Lets a rank stay outside MPI until the other ranks have finished. They count in a mapped file, so the job
// must be on one host.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>

#include <atomic>
#include <chrono>
#include <thread>
#include <vector>

#include "mpi/io/scratch_file.hpp"

class Finishers {
 public:
  Finishers() {
    const std::string name = scratch_name() + ".finishers";
    const int file = ::open(name.c_str(), O_RDWR | O_CREAT, 0600);
    CHECK(file >= 0 && ::ftruncate(file, sizeof *count_) == 0);
    void* mapped = ::mmap(nullptr, sizeof *count_, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    CHECK(mapped != MAP_FAILED);
    count_ = static_cast<std::atomic<int>*>(mapped);
    ::close(file);
    MPI_Barrier(MPI_COMM_WORLD);
    ::unlink(name.c_str());
  }

  // Collective. Rank `busy` makes no MPI call until all others have completed their requests.
  void complete_while_computing(int busy, std::vector<MPI_Request> requests) {
    expected_ += test::size - 1;
    const auto limit = std::chrono::steady_clock::now() + std::chrono::seconds(60);
    while (test::rank == busy && *count_ < expected_) {
      CHECK(std::chrono::steady_clock::now() < limit);
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
    MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
    if (test::rank != busy) ++*count_;
    MPI_Barrier(MPI_COMM_WORLD);
  }

 private:
  std::atomic<int>* count_ = nullptr;
  int expected_ = 0;
};

inline void complete_while_computing(int busy, std::vector<MPI_Request> requests) {
  static Finishers finishers;
  finishers.complete_while_computing(busy, std::move(requests));
}

// Collective. The first use of the counter is collective too, so it must come before any operation is
// pending.
inline void prepare_to_compute() { complete_while_computing(0, {}); }

inline std::vector<int> numbers(int count, int owner) {
  std::vector<int> values(count);
  for (int i = 0; i < count; ++i) values[i] = owner * 1000003 + i;
  return values;
}

// Each rank's numbers, added up.
inline std::vector<int> sums(int count) {
  std::vector<int> values(count);
  for (int i = 0; i < count; ++i) values[i] = test::size * (test::size - 1) / 2 * 1000003 + test::size * i;
  return values;
}

// Adds ints, and notes whether a thread other than the first has done so.
struct UserSum {
  UserSum() {
    main_thread = std::this_thread::get_id();
    MPI_Op_create(add, true, &op);
  }
  UserSum(const UserSum&) = delete;
  ~UserSum() { MPI_Op_free(&op); }

  static void add(void* in, void* inout, int* count, MPI_Datatype*) {
    if (std::this_thread::get_id() != main_thread) has_run_elsewhere = true;
    for (int i = 0; i < *count; ++i) static_cast<int*>(inout)[i] += static_cast<int*>(in)[i];
  }

  static inline std::thread::id main_thread;
  static inline std::atomic<bool> has_run_elsewhere;
  MPI_Op op = MPI_OP_NULL;
};
