// What an origin knows of each rank that it has accessed or locked.
#pragma once

#include "rma/memory.hpp"
#include "rma/origin_engine.hpp"

namespace weft::rma {

struct Target {
  enum class LockState : std::uint8_t { none, assumed, requested, granted };

  int rank = 0;
  std::uint64_t checked_in_epoch = 0;  // the last epoch in which an access to it was checked
  bool is_known = false;
  bool is_mapped = false;
  bool is_started = false;  // in the group of MPI_Win_start
  bool has_entered_arbiter = false;
  LockState lock_state = LockState::none;
  LockType lock_type = LockType::shared;
  View view;                   // if mapped
  Channel* channel = nullptr;  // if known and not mapped
  MemoryInfo info;
};

class Targets : NonMovable {
 public:
  Targets(const Team& team, WindowMemory& memory, OriginEngine& engine)
      : team_(team), memory_(memory), origin_engine_(engine) {}

  Target& at(int rank) {
    Target*& recent = recent_[static_cast<unsigned>(rank) % recent_.size()];
    if (!recent || recent->rank != rank) [[unlikely]]
      recent = &look_up(rank);
    return *recent;
  }

  // Finds the target's memory, and maps it if possible. This may wait for a reply from the target.
  void locate(Target& target);

 private:
  Target& look_up(int rank);
  MemoryInfo info_of(int rank);

  const Team& team_;
  WindowMemory& memory_;
  OriginEngine& origin_engine_;
  std::array<Target*, 32> recent_{};
  std::unordered_map<int, Target> all_;
};

}  // namespace weft::rma
