// The interface through which a process joins its job: it learns its rank, the job's size and where each rank
// runs, and exchanges addresses with the others. There is one implementation for each kind of launcher.
#pragma once

#include <atomic>
#include <memory>

#include "base/settings.hpp"
#include "bootstrap/placement.hpp"
#include "os/descriptor.hpp"

namespace weft {

struct Identity {
  ProcessId self;
  int size = 1;
  int app_number = 0;  // the index of this rank's program in `mpiexec a : b`
  std::string host;
  Placement placement;
  int node_cores = 1;             // how many cores the job's ranks on this node may use in all
  int universe_size = 0;          // MPI_UNIVERSE_SIZE; 0 if the launcher sets no limit
  bool tolerates_faults = false;  // the job goes on when a rank dies

  int node() const { return placement.node_of(self.rank); }
  int node_size() const { return placement.ranks_on(node()); }
  int local_index() const { return placement.local_index(self.rank); }
};

// A node's shared memory begins with one watch::StatusPage of this size for each of its ranks.
inline constexpr Size status_page_size = 16 * KiB;

// What the launcher of a job that tolerates faults tells the ranks of a node. The dead ranks follow it in
// memory.
struct DeathLog {
  static Size size_for(int ranks) { return Size{sizeof(DeathLog)} + ranks * Size{sizeof(int)}; }
  int& rank_at(int index) { return reinterpret_cast<int*>(this + 1)[index]; }

  std::atomic<int> count;
  std::atomic<bool> is_job_over;  // some rank has seen that all the living are in MPI_Finalize
};

class Bootstrap : NonMovable {
 public:
  virtual ~Bootstrap() = default;

  const Identity& identity() const { return identity_; }

  // Hands over an empty memfd that all of the job's ranks on this node share. Call it once.
  virtual os::Descriptor node_memory() { return std::move(memory_); }
  // The same memfd, borrowed, until node_memory() is called. Negative if there is none.
  int status_file() const { return memory_.get(); }
  // False if the launcher does not report why a rank died, so that the ranks must do so.
  virtual bool is_supervised() const { return true; }

  // The job's key-value store. Each rank publishes its addresses, all call fence(), and a rank looks a peer
  // up when it first sends to it. Values are any bytes. A one-node job on shared memory skips all this.
  virtual void publish(std::string_view key, std::string_view value) = 0;
  virtual void fence() = 0;
  virtual std::optional<std::string> look_up(int rank, std::string_view key) = 0;

  // Random bytes that only the job's processes know. Valid after fence().
  virtual std::string secret() = 0;

  // Called once, when this process first finalizes. Later, look_up() works only if is_supervised().
  virtual void finalize() = 0;

  // Ends the whole job. The user sees `message`, which may be empty, once however many ranks abort.
  [[noreturn]] virtual void abort(int exit_status, std::string_view message) = 0;
  // Like abort(), for a cause that has been printed already. It does not wait for another rank to print.
  virtual void abort_explained(int exit_status) { abort(exit_status, ""); }

  // The rest is for a job that tolerates faults. Until it has called this, a rank's death ends the job.
  virtual DeathLog* watch_deaths() { return nullptr; }
  // Empties and returns a descriptor that becomes readable when the log changes; negative if there is none.
  virtual int death_signal() { return -1; }
  virtual void announce_job_over() {}
  // Makes the next abort() end only these ranks, which include this one.
  virtual void limit_abort(const std::vector<int>& /*ranks*/) {}

 protected:
  Identity identity_;
  os::Descriptor memory_;
};

// Joins the job that this process was started in; without a launcher, that is a job of one.
std::unique_ptr<Bootstrap> join_job(const Settings& settings);

}  // namespace weft
