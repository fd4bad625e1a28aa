// Every size and threshold of the paths inside a node: the copy kernels, the shared-memory transport, its
// rendezvous, and the collectives through shared memory. policy.def lists and explains the fields.
#pragma once

#include "base/settings.hpp"

namespace weft {

struct NodePolicy {
  // A threshold that is never reached.
  static constexpr Size never = INT64_MAX;

  // Starts from the preset that WEFT_NODE_POLICY names, or else this processor's, and applies
  // WEFT_NODE_TUNING. A bad override throws an Error.
  static NodePolicy choose(const Settings& settings, int ranks_per_core, bool memory_bound = false);

  // True if the two ends of a transfer can copy at the same time.
  bool has_core_each() const { return ranks_per_core == 1; }

  // A nonzero hash of the fields on which the ranks of a node must agree.
  std::uint64_t agreement_hash() const;

  // One row of policy.def. A fixed field has no `member`, and its value is `least`.
  struct Field {
    std::string_view name, help;
    Size least, most;
    Size NodePolicy::*member;

    Size value_in(const NodePolicy& policy) const { return member ? policy.*member : least; }
    std::string range_in_words() const;
  };
  static std::span<const Field> fields();

  std::string_view preset = "generic";
#define WEFT_TUNABLE(field, value, least, most, help) Size field = value;
#define WEFT_FIXED(field, value, help) static constexpr Size field = value;
#include "node/policy.def"
};

}  // namespace weft
