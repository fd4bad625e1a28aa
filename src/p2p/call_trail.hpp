// The last few MPI calls of a process, for reports. It may be in shared memory, where it survives a crash.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "os/scheduler.hpp"

namespace weft {

// An MPI call, and where the program made it.
struct Call {
  const char* name = nullptr;
  const void* site = nullptr;
};

struct CallTrail {
  void note(const Call& call) { calls[++count % calls.size()] = call; }
  // 0 is the latest call, 1 the one before it; the name is null beyond what is remembered.
  Call recent(std::size_t age) const {
    return age < calls.size() ? calls[(count - age) % calls.size()] : Call{};
  }

  std::uint64_t count = 0;
  std::array<Call, 8> calls;
  std::atomic<os::Nanoseconds> waiting_since = 0;  // 0 unless a wait has outlasted its first spin
};

}  // namespace weft
