// Reports of ranks that disagree on a collective call. They throw, or only warn with WEFT_COLL_MISMATCH=warn.
#pragma once

#include "coll/collective_team.hpp"

namespace weft::coll {

// The rank that disagrees: `rank` of `part`, which is the calling team or a stage of it.
struct Partner {
  CollectiveTeam& caller;
  const Team& part;
  int rank;
};

// Stands for the unknown size of a message that was truncated.
inline constexpr Size too_many_bytes = INT64_MAX;

[[gnu::cold]] void on_other_signature(const Partner& partner, ActiveCall& active, PackedSignature theirs);
[[gnu::cold]] void on_other_size(const Partner& partner, const ActiveCall& active, Size sent, Size expected);
// For a block in a buffer of the user's. In a call that only moves data, a short block draws only a warning.
[[gnu::cold]] void on_other_block_size(const Partner& partner, const ActiveCall& active, Size sent,
                                       Size capacity);
// The partner's vector in shared memory has another size than this rank's.
[[gnu::cold]] void on_other_vector_size(const Partner& partner, const ActiveCall& active);
// The partner's data in shared memory belongs to another call.
[[noreturn, gnu::cold]] void on_other_sequence_number(const Partner& partner, const ActiveCall& active);
// Called by the sender of a block for which the partner has a count of 0, and so does not look.
[[noreturn, gnu::cold]] void on_unexpected_block(const Partner& partner, const ActiveCall& active, Size sent);

inline void check_signature(const Partner& partner, ActiveCall& active, std::uint32_t theirs) {
  if (theirs != active.packed) [[unlikely]]
    on_other_signature(partner, active, {theirs});
}

}  // namespace weft::coll
