#pragma once

#include <cstdint>
#include <string>

#include "base/list.hpp"
#include "base/ref.hpp"
#include "p2p/group.hpp"

namespace weft {

class Endpoint;

// Keeps the messages of one team from those of all others. Wide enough to be derived, not negotiated.
enum class ContextId : std::uint64_t {};

// Every member that knows `parent` and `salt` arrives at the same child.
constexpr ContextId derive_context(ContextId parent, std::uint64_t salt) {
  // Ids linger on the stack, where old codes read reals that they never set. None may read as a NaN.
  constexpr std::uint64_t top_exponent_bits = 0x4000'0000'4000'0000;
  return ContextId{scramble(scramble(static_cast<std::uint64_t>(parent)) + salt + 1) & ~top_exponent_bits};
}

// As in the standard ABI.
inline constexpr int any_source = -1;
inline constexpr int any_tag = -2;
inline constexpr int no_process = -3;

// The least that a message needs: whom the ranks mean, and a context. Requests keep their team alive.
class Team : public Counted, public Hook<Team> {
 public:
  Team(Endpoint& home, Ref<const Group> members, int own_rank, ContextId id)
      : endpoint(home), group(std::move(members)), rank(own_rank), context(id) {}
  virtual ~Team() = default;

  int size() const { return group->size(); }
  // What messages to the user call this team.
  virtual std::string label() const { return "an internal communicator"; }

  Endpoint& endpoint;
  const Ref<const Group> group;  // of an intercommunicator, the remote group
  const int rank;                // the source that receivers see
  const ContextId context;
};

}  // namespace weft
