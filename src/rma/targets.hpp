// What an origin knows of the ranks that it has touched. The others cost it nothing.
#pragma once

#include <array>
#include <unordered_map>

#include "rma/courier.hpp"
#include "rma/memory.hpp"

namespace weft::rma {

struct Target {
  enum class Hold : std::uint8_t { none, assumed, requested, granted };

  int rank = 0;
  std::uint64_t cleared_in = 0;  // Epochs' stamp when an access to it was last found to be allowed
  bool is_known = false;
  bool is_mapped = false;
  bool is_started = false;  // in the group of MPI_Win_start
  bool has_entered_arbiter = false;
  Hold hold = Hold::none;
  LockType lock_type = LockType::shared;
  View view;                   // if mapped
  Channel* channel = nullptr;  // if known and not mapped
  Facts facts;
};

class Targets : Pinned {
 public:
  Targets(const Team& team, Flavor flavor, WindowMemory& memory, Courier& courier)
      : team_(team), flavor_(flavor), memory_(memory), courier_(courier) {}

  Target& at(int rank) {
    Target*& recent = recent_[static_cast<unsigned>(rank) % recent_.size()];
    if (!recent || recent->rank != rank) [[unlikely]]
      recent = &look_up(rank);
    return *recent;
  }

  // Finds out where its memory is and how to get there, which may mean asking it.
  void learn(Target& target);

 private:
  Target& look_up(int rank);
  Facts facts_of(int rank);

  const Team& team_;
  const Flavor flavor_;
  WindowMemory& memory_;
  Courier& courier_;
  std::array<Target*, 32> recent_{};
  std::unordered_map<int, Target> all_;
};

}  // namespace weft::rma
