// The agent's PMI-1 server. Weft's ranks connect through its NodeListener. Programs that keep another MPI
// library use the PMI_FD that they inherit.
//
// A key of Weft's names the rank that has put it, so another node fetches it on demand. Any other key goes to
// all nodes in the next fence.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "bootstrap/node_listener.hpp"
#include "bootstrap/pmi_wire.hpp"
#include "launcher/address_exchange.hpp"
#include "launcher/binding.hpp"
#include "launcher/death_log.hpp"
#include "launcher/link.hpp"
#include "launcher/plan.hpp"
#include "launcher/slot_requests.hpp"

namespace weft::launcher {

// A rank's progress through MPI_Init and MPI_Finalize. A wrapper may run several MPI programs in turn.
struct MpiState {
  pid_t pid = 0;  // of the MPI program, if it runs on Weft
  int init_count = 0;
  bool in_mpi = false;  // between MPI_Init and MPI_Finalize
  bool aborted = false;
  bool may_die = false;                 // it has passed MPI_Init in a job that tolerates faults
  Nanoseconds disconnected_at = never;  // when its connection closed while it was in MPI
};

class PmiServer : NonMovable {
 public:
  // `report` takes messages for the front end.
  PmiServer(const Plan& plan, int node, Receiver report);

  const std::string& listener_name() const { return listener_.name(); }
  // Returns the rank's end of its PMI_FD. `cpus` are those that it is bound to, or null.
  os::Descriptor open_session(int local_rank, const os::CpuSet* cpus);

  // The mpiexec of a spawned job connects to the same listener as the ranks.
  SlotClients& spawned_jobs() { return spawned_jobs_; }

  void watch(Poller& poller);
  // Serves all requests that the rank has sent, and returns its state after them.
  const MpiState& read_pending(int local_rank);
  const MpiState& mpi_state(int local_rank) const { return clients_[local_rank].mpi_state; }

  // For a rank that has died in MPI: lines that list its last calls, if it left a trace of them.
  std::string last_calls(int local_rank) const;

  // The shared memory of the MPI program that some rank has not finalized; negative if there is none.
  int unfinalized_memory() const { return memories_.empty() ? -1 : memories_.rbegin()->second.file.get(); }

  // Lets the ranks that wait in MPI_Abort exit.
  void release_aborted();

  // These tell the ranks of a job that tolerates faults.
  void announce_deaths(const std::vector<int>& ranks);
  void announce_job_over(int init_count);

  // Takes a message of Kind::values.
  void store(const Message& values);
  // Takes a message of Kind::addresses.
  void take_addresses(const Message& addresses) { exchange_.take_copy(addresses); }

 private:
  struct Session {
    os::Descriptor socket;
    pmi::LineReader reader;
    std::string awaited_key;  // of a get that waits for another node's addresses
  };
  struct Client {
    int rank = 0;
    const os::CpuSet* cpus = nullptr;
    Session inherited, connected;
    Session* in_fence = nullptr;
    MpiState mpi_state;
    std::vector<int> aborted_ranks;  // if its next abort is to end only these
  };
  struct SharedMemory {
    os::Descriptor file;
    std::size_t finalized_ranks = 0;
  };

  void accept();
  void send_identity(int local_rank, int current_cpu);
  void note_init(Client& client);
  void note_finalize(Client& client);
  void warn_of_other_library(int rank);
  bool read(Client& client, Session& session);
  void serve(Client& client, Session& session, const pmi::Line& request);
  std::optional<std::string> answer(Client& client, const pmi::Line& request);
  void put(Session& session, bool is_weft, const std::string& key, std::string_view value);
  void get(Session& session, bool is_weft, const std::string& key);
  std::optional<int> node_to_fetch(std::string_view key) const;
  void add_values(std::string_view encoded);
  void on_fetched(const Message& addresses);
  void enter_fence(Client& client, Session& session);
  void abort(Client& client, const pmi::Line& request);
  bool serve_fault_tolerance(Client& client, const pmi::Line& request);
  void wake_ranks();

  const Plan& plan_;
  int node_;
  Receiver report_;
  NodeListener listener_;
  SlotClients spawned_jobs_{node_, report_};
  std::vector<Client> clients_;
  StartCpus start_cpus_;
  int cores_ = 0;
  int most_inits_ = 0;
  std::map<int, SharedMemory> memories_;  // by MpiState::init_count: each program in turn gets new memory
  std::unordered_map<std::string, std::string> values_;
  std::string new_values_;                        // put for all nodes since the last fence, encoded
  std::map<std::string, std::string> addresses_;  // all that Weft's ranks on this node have put
  std::set<int> fetched_nodes_;                   // since the last fence
  AddressExchange exchange_;
  std::size_t fenced_ = 0;
  std::optional<DeathLogFile> deaths_;
  bool has_started_rank_ = false;
};

}  // namespace weft::launcher
