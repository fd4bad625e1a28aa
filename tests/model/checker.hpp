// Runs a scenario of three threads under Relacy, a checker for the C++ memory model. In each execution it
// picks another order of the threads' steps, and lets loads return any older value that the model allows.
//
// Relacy's atomics are large objects, and Weft's are words in zeroed shared memory. So each word gets one of
// Relacy's at its first use, found by its address.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

namespace model {

class Scenario {
 public:
  virtual ~Scenario() = default;
  virtual void run(int thread) = 0;
};

// False if an execution fails a `require`, has a data race or does not end. Its steps are then printed,
// unless `is_quiet`.
bool holds(std::unique_ptr<Scenario> (*make)(), int executions, bool is_quiet = false);

void require(bool condition, const char* what);
int this_thread();
// For a loop that waits.
void yield();
// Makes all earlier stores visible to all threads, as membarrier(2) does, or a millisecond's time.
void fence_all_threads();

// Accesses to ordinary memory, to be checked for races.
void note_read(const void* place);
void note_write(const void* place);

struct Word {
  void* place;
  std::size_t size;
};
std::uint64_t load(Word word, std::memory_order order);
void store(Word word, std::uint64_t value, std::memory_order order);
bool compare_exchange(Word word, std::uint64_t& expected, std::uint64_t value, std::memory_order order);

}  // namespace model
