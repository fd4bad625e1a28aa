// The jobs that this process has spawned. Each runs under an mpiexec of its own, which ends it if this
// process dies.
#pragma once

#include <sys/types.h>

#include <list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "os/descriptor.hpp"

namespace weft {

// Where a spawned process finds the port of its parents.
inline constexpr char parent_port_variable[] = "WEFT_JOB_PARENT";
// The id that a job shares with all that it spawns, and that those spawn.
inline constexpr char family_variable[] = "WEFT_JOB_FAMILY";

struct Program {
  std::string command;
  std::vector<std::string> arguments;
  int count = 1;
  // Empty unless the user gave them.
  std::string folder, search_path, hosts;
};

class SpawnedJob {
 public:
  SpawnedJob(std::span<const Program> programs, const std::string& parent_port, std::string_view family);

  // As a shell gives it; nothing while the job runs.
  std::optional<int> exit_status();
  int wait();
  // Ends the job and waits for its launcher.
  void terminate();
  const std::string& command() const { return command_; }

 private:
  void reap(int options);

  std::string command_;
  os::Descriptor lifeline_;
  pid_t launcher_ = 0;
  std::optional<int> exit_status_;
};

class SpawnedJobs {
 public:
  struct Failure {
    int exit_status;
    std::string message;
  };

  void adopt(SpawnedJob&& job) { jobs_.push_back(std::move(job)); }
  // Forgets the jobs that have ended, and tells of one that failed.
  std::optional<Failure> check();
  std::optional<Failure> wait_for_all();

 private:
  std::list<SpawnedJob> jobs_;
};

}  // namespace weft
