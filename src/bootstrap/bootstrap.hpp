// Who am I, who are the others, and how do I reach them? Answered by whatever started the job.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/settings.hpp"
#include "base/types.hpp"
#include "bootstrap/placement.hpp"
#include "os/descriptor.hpp"

namespace weft {

struct Identity {
  ProcessId self;
  int size = 1;
  int app_number = 0;  // which program of `a : b` this is
  std::string host;
  Placement placement;
  int node_cores = 1;  // the cores that this job's ranks on this node have between them
};

// A node's shared memory begins with this much for each of its ranks, in which they say where they are.
inline constexpr Size status_page_size = 16 * KiB;

class Bootstrap : Pinned {
 public:
  virtual ~Bootstrap() = default;

  virtual const Identity& identity() const = 0;

  // An empty memfd that is the same file for all of this job's ranks on this node. Each calls it once.
  virtual os::Descriptor node_memory() = 0;
  // The same file, on loan until node_memory() is called; negative if there is none to show a status in.
  virtual int status_file() const { return -1; }
  // False if the launcher cannot tell the user what became of a rank, so that the ranks have to.
  virtual bool is_supervised() const { return true; }

  // A job that needs a network publishes its addresses, passes `fence`, and then looks up each peer
  // when it first talks to it. Values are any bytes. A one-node job on shared memory does none of this.
  virtual void publish(std::string_view key, std::string_view value) = 0;
  virtual void fence() = 0;
  virtual std::optional<std::string> look_up(int rank, std::string_view key) = 0;

  // The job's secret: random bytes that only its processes hold. Valid after `fence`.
  virtual std::string secret() = 0;

  // Tells the launcher that this process may now exit. look_up() still works, for a session that begins
  // later.
  virtual void finalize() = 0;

  // Ends the whole job. The user sees `message` once, however many ranks abort; it may be empty.
  [[noreturn]] virtual void abort(int exit_status, std::string_view message) = 0;
  // The same where the user has been told already, so that no other rank's message need be waited for.
  virtual void abort_explained(int exit_status) { abort(exit_status, ""); }
};

// Joins the job that this process was started in; without a launcher, that is a job of one.
std::unique_ptr<Bootstrap> join_job(const Settings& settings);

}  // namespace weft
