// The jobs that this process has spawned. Each has an mpiexec of its own, which watches a socket to this
// process (--lifeline) and ends the job when that socket closes, unless a byte has released it.
#pragma once

#include <sys/types.h>
#include <sys/wait.h>

#include <list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "os/descriptor.hpp"
#include "p2p/team.hpp"

namespace weft {

// The environment variable that holds the name of the parents' port.
inline constexpr char parent_port_variable[] = "WEFT_JOB_PARENT";
// The environment variable with the id that a job shares with its descendants; see name_service.hpp.
inline constexpr char family_variable[] = "WEFT_JOB_FAMILY";

struct SpawnCommand {
  std::string command;
  std::vector<std::string> arguments;
  int count = 1;
  // The info keys wdir, path and host; empty if not given.
  std::string folder, search_path, hosts;
};

// True while a communicator of this process, other than `except`, includes a process of `job`.
bool is_connected_to(const Endpoint& endpoint, JobId job, const Team* except = nullptr);

class SpawnedJob {
 public:
  // The parents and their other children have `occupied` slots, which only Weft's launcher would know.
  SpawnedJob(std::span<const SpawnCommand> programs, const std::string& parent_port, std::string_view family,
             int occupied, bool tolerates_faults);

  // The exit status as a shell reports it; nothing while the job runs.
  std::optional<int> exit_status(int wait_options = WNOHANG);
  int wait();  // returns the exit status
  // Ends the job and waits for its launcher.
  void terminate();
  // From now on, neither job's failure ends the other.
  void release();
  bool is_released() const { return !lifeline_; }
  const std::string& command() const { return command_; }

 private:
  std::string command_;
  os::Descriptor lifeline_;
  pid_t launcher_ = 0;
  std::optional<int> exit_status_;
};

class SpawnedJobs {
 public:
  struct JobFailure {
    int exit_status;
    std::string message;
  };

  explicit SpawnedJobs(const Endpoint& endpoint) : endpoint_(endpoint) {}

  void adopt(SpawnedJob&& job, Ref<const Group> processes) {
    jobs_.emplace_back(std::move(job), std::move(processes));
  }
  // Releases the jobs that no communicator but `comm` includes.
  void disconnect(const Team& comm);
  // Drops the jobs that have ended. Returns the first that failed while it was connected.
  std::optional<JobFailure> check();
  // Returns the first that failed before it was released.
  std::optional<JobFailure> wait_for_all();
  int count_running_processes();

 private:
  const Endpoint& endpoint_;
  std::list<std::pair<SpawnedJob, Ref<const Group>>> jobs_;
  std::optional<JobFailure> failure_, connected_failure_;
};

}  // namespace weft
