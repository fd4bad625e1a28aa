// The agent's end of its ranks' connections. Weft's ranks come in by the door; programs that keep another
// MPI library use the PMI_FD that they inherit. From then on both speak PMI-1.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "bootstrap/door.hpp"
#include "bootstrap/pmi_wire.hpp"
#include "launcher/binding.hpp"
#include "launcher/link.hpp"
#include "launcher/plan.hpp"

namespace weft::launcher {

// How far a rank has come. A wrapper may run several MPI programs in turn.
struct Attendance {
  int joins = 0;
  bool in_mpi = false;  // between MPI_Init and MPI_Finalize
  bool aborted = false;
  Nanoseconds hung_up_at = never;  // when its connection closed while it was in MPI
};

class PmiServer : Pinned {
 public:
  // `report` takes messages for the front end.
  PmiServer(const Plan& plan, int node, Receiver report);

  const std::string& door_name() const { return door_.name(); }
  // The rank's end of its PMI_FD. `cpus` are what it is bound to, if anything.
  os::Descriptor open_session(int local_rank, const os::CpuSet* cpus);

  void watch(Poller& poller);
  // Up to date with all that the rank has written.
  const Attendance& catch_up(int local_rank);
  const Attendance& attendance(int local_rank) const { return members_[local_rank].attendance; }

  // For a rank that has died in MPI: lines that list its last calls, if it left a trace of them.
  std::string last_calls(int local_rank) const;

  // Lets the ranks that wait in MPI_Abort exit.
  void release_aborted();

  // Takes a message of Kind::values.
  void store(const Message& values);

 private:
  struct Session {
    os::Descriptor socket;
    pmi::LineReader reader;
  };
  struct Member {
    int rank = 0;
    const os::CpuSet* cpus = nullptr;
    Session inherited, knocked;
    Session* in_fence = nullptr;
    Attendance attendance;
  };
  struct SharedMemory {
    os::Descriptor file;
    std::size_t leavers = 0;
  };

  void admit();
  void welcome(int local_rank, int current_cpu);
  void join(Member& member);
  void see_off(Member& member);
  bool read(Member& member, Session& session);
  void serve(Member& member, Session& session, const pmi::Line& request);
  std::optional<std::string> answer(Member& member, const pmi::Line& request);
  void enter_fence(Member& member, Session& session);
  void abort(Member& member, const pmi::Line& request);

  const Plan& plan_;
  int node_;
  Receiver report_;
  Door door_;
  std::vector<Member> members_;
  Seating seating_;
  int cores_ = 0;
  int most_joins_ = 0;
  std::map<int, SharedMemory> memories_;  // by the number of the join that they are for
  std::unordered_map<std::string, std::string> values_;
  std::string fresh_values_;  // published since the last fence, encoded
  std::size_t fenced_ = 0;
};

}  // namespace weft::launcher
