// The state of an open file that its collective accesses need. A pending access holds a reference to it.
#pragma once

#include "coll/collective_team.hpp"
#include "comm/communicator.hpp"
#include "io/hints.hpp"
#include "io/storage.hpp"

namespace weft::io {

class FileContext : public Counted {
 public:
  // Collective over `members`, but sends nothing.
  FileContext(Communicator& members, std::string_view name, int flags);
  ~FileContext() { team->name_after(nullptr); }

  // The file's ranks under a context id of their own, for the SharedPointerServer.
  Ref<Team> make_server_team() const;
  // The ranks that access the file for the others, spread over the nodes.
  Ref<const Group> aggregators(const Hints&);
  void set_hints(const Hints& adopted) {
    hints = adopted;
    storage.allow_mapping(hints.mapped_writes);
  }
  // The first of the three tags on `message_team` that one collective access uses.
  int next_tags() { return static_cast<int>(accesses_++ % (1 << 29)) * 3; }

  Endpoint& endpoint;
  Storage storage;
  Hints hints;
  const Ref<CollectiveTeam> team;  // for collective operations
  // Holds only this rank. An aggregator runs on it, concurrently with the collective on `team`.
  const Ref<CollectiveTeam> self_team;
  const Ref<Team> message_team;  // for the point-to-point messages of two-phase I/O
  int background_accesses = 0;   // see transfers.cpp

 private:
  Ref<const Group> choose_aggregators(Size wanted) const;

  std::uint32_t accesses_ = 0;
  Size aggregators_wanted_ = -1;
  Ref<const Group> aggregators_;
};

}  // namespace weft::io
