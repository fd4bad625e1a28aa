// Every size and threshold of the paths inside a node: the copy kernels, the shared-memory transport, its
// rendezvous, and the collectives through shared memory. policy.def lists and explains the fields.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/settings.hpp"
#include "base/types.hpp"

namespace weft {

// The kinds of value that a tunable field can have.
namespace tunable {

// A threshold that is never reached.
inline constexpr Size never = INT64_MAX;

struct Range {
  using Value = Size;
  constexpr explicit Range(Size lowest = 0, Size highest = never) : least(lowest), most(highest) {}
  Size least, most;
};
struct Switch : Range {
  using Value = bool;
  constexpr Switch() : Range(0, 1) {}
};

}  // namespace tunable

struct NodePolicy {
  static constexpr Size never = tunable::never;

  // Starts from the preset that WEFT_NODE_POLICY names, or else this processor's, and applies
  // WEFT_NODE_TUNING. A bad override throws an Error.
  static NodePolicy choose(const Settings& settings, int ranks_per_core);

  // True if the two ends of a transfer can copy at the same time.
  bool has_core_each() const { return ranks_per_core == 1; }

  // A nonzero hash of the fields on which the ranks of a node must agree.
  std::uint64_t agreement_hash() const;

  struct Field {
    std::string_view name;
    Size value;
    std::string takes;  // the allowed values in words; empty if the field is fixed
    std::string_view help;
  };
  std::vector<Field> describe() const;

  std::string_view preset = "generic";
#define WEFT_TUNABLE(field, kind, value, help) decltype(tunable::kind)::Value field = value;
#define WEFT_FIXED(field, value, help) static constexpr Size field = value;
#include "node/policy.def"
#undef WEFT_TUNABLE
#undef WEFT_FIXED
};

}  // namespace weft
