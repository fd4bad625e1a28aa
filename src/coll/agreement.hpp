// Verdicts on ranks that disagree about a collective call. They throw, or warn if the user asked for that.
#pragma once

#include <cstdint>

#include "coll/team.hpp"

namespace weft::coll {

// The other rank: `rank` of `part`, which is the calling team or a part of it.
struct Partner {
  CollectiveTeam& caller;
  const Team& part;
  int rank;
};

// For a message that was cut short, and whose size is not known.
inline constexpr Size too_many_bytes = INT64_MAX;

[[gnu::cold]] void on_other_mark(const Partner& partner, NumberedCall& turn, PackedSignature theirs);
[[gnu::cold]] void on_other_size(const Partner& partner, const NumberedCall& turn, Size sent, Size expected);
// For a block that the partner sent to a buffer of the user's, which may have space to spare.
[[gnu::cold]] void on_other_block_size(const Partner& partner, const NumberedCall& turn, Size sent,
                                       Size capacity);
// The partner's data in shared memory belongs to another call.
[[noreturn, gnu::cold]] void on_other_sequence_number(const Partner& partner, const NumberedCall& turn);
// For the sender, where the partner does not look.
[[noreturn, gnu::cold]] void on_unexpected_block(const Partner& partner, const NumberedCall& turn, Size sent);

inline void check_mark(const Partner& partner, NumberedCall& turn, std::uint32_t theirs) {
  if (theirs != turn.mark) [[unlikely]]
    on_other_mark(partner, turn, {theirs});
}

}  // namespace weft::coll
