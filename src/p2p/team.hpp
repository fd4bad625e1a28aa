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

// A Team is the part of a communicator that messages need: a group and a context id. Requests keep it alive.
class Team : public Counted, public Hook<Team> {
 public:
  Team(Endpoint& home, Ref<const Group> members, int own_rank, ContextId id)
      : endpoint(home), group(std::move(members)), rank(own_rank), context(id) {}
  virtual ~Team() = default;

  int size() const { return group->size(); }
  // The team's name in error messages.
  virtual std::string label() const { return "an internal communicator"; }

  Endpoint& endpoint;
  const Ref<const Group> group;  // of an intercommunicator, the remote group
  const int rank;                // the source that receivers see
  const ContextId context;
};

}  // namespace weft
