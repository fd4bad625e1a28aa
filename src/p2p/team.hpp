// Teams and their context ids.
#pragma once

#include <cstdint>
#include <string>

#include "base/list.hpp"
#include "base/ref.hpp"
#include "p2p/group.hpp"

namespace weft {

class Endpoint;

// Separates the messages of one team from all others. It is wide enough to be derived by hashing, so ranks
// need not agree on a free one.
enum class ContextId : std::uint64_t {};

// All ranks that pass the same `parent` and `salt` get the same id.
constexpr ContextId derive_context(ContextId parent, std::uint64_t salt) {
  // Ids are left on the stack, where old programs read uninitialised reals. Clearing these bits keeps an id
  // from looking like a NaN.
  constexpr std::uint64_t top_exponent_bits = 0x4000'0000'4000'0000;
  return ContextId{scramble(scramble(static_cast<std::uint64_t>(parent)) + salt + 1) & ~top_exponent_bits};
}

// As in the standard ABI.
inline constexpr int any_source = -1;
inline constexpr int any_tag = -2;
inline constexpr int no_process = -3;

// What ends a team's operations, beside the death of the very rank that they name. See failures.hpp.
struct FailureScope {
  ContextId context;          // closing this one ends them
  Ref<const Group> required;  // if not null, so does the death of any of these
};

// A Team is the part of a communicator that messages need: a group and a context id. Requests keep it alive.
class Team : public Counted, public Hook<Team> {
 public:
  Team(Endpoint& home, Ref<const Group> ranks, int own_rank, ContextId id)
      : endpoint(home), group(std::move(ranks)), rank(own_rank), context(id) {}
  virtual ~Team() = default;

  int size() const { return group->size(); }
  // Of an intercommunicator, both groups, in an order on which they agree.
  virtual Ref<const Group> members() const { return group; }
  // The team's name in error messages.
  virtual std::string label() const { return "an internal communicator"; }

  Endpoint& endpoint;
  const Ref<const Group> group;  // of an intercommunicator, the remote group
  const int rank;                // the source that receivers see
  const ContextId context;
  bool is_revoked = false;  // of a communicator; it keeps sends off the fast path
  FailureScope scope{context};
  std::size_t acknowledged = 0;         // wildcard receives ignore this many of Failures::dead()
  mutable std::uint64_t intact_at = 0;  // for Failures::is_intact
};

}  // namespace weft
