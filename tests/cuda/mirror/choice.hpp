// Which buffers are mirrored. start_and_end.cpp reads that from MIRROR_BUFFERS.
#pragma once

#include <atomic>

namespace mirror {

enum class Use { send, receive, both };

inline struct Choice {
  bool covers(Use use) const { return (sends && use != Use::receive) || (receives && use != Use::send); }

  bool sends = false, receives = false;  // of this rank
  bool any_rank_receives = false;
  std::atomic<bool> has_mirrored = false;
} choice;

}  // namespace mirror
