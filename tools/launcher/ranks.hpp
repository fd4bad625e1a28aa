// The processes of one node's ranks, and their standard streams.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "launcher/children.hpp"
#include "launcher/link.hpp"
#include "launcher/plan.hpp"
#include "launcher/pmi_server.hpp"

namespace weft::launcher {

// A reason why ranks did not start, with the status that a shell would give.
struct StartFailure {
  int status;
  std::string text;
};

class Ranks : NonMovable {
 public:
  Ranks(const Plan& plan, int node, Link& uplink);

  // Starts the ranks, and stops at the first that cannot be started.
  std::optional<StartFailure> start(PmiServer& server);

  int count() const { return static_cast<int>(processes_.size()); }
  int rank_of(int local_rank) const { return processes_[local_rank].rank; }
  pid_t pid_of(int local_rank) const { return processes_[local_rank].pid; }
  bool is_running(int local_rank) const { return processes_[local_rank].pid != 0; }
  bool any_running() const { return running_ > 0; }
  // Records that `pid` has exited. Returns its local rank if it was a rank.
  std::optional<int> mark_ended(pid_t pid);
  // Signals each running rank's process group, which includes the programs that a wrapper runs.
  void signal_all(int signal) const;

  void watch(Poller& poller);
  // Takes the data of a message of Kind::input.
  void give_input(std::string bytes);
  // True while some process can still write to a rank's stdout or stderr.
  bool has_open_output() const;
  void forward_pending_errors(int local_rank);
  void forward_remaining_output();
  // The first rank whose error output has shown that it runs an Open MPI program.
  std::optional<int> open_mpi_rank() const { return open_mpi_rank_; }

 private:
  struct Process {
    int rank = 0;
    pid_t pid = 0;
    std::array<os::Descriptor, 2> outputs;
  };
  struct Prepared {
    std::string path;
    std::vector<const char*> arguments;
    std::vector<std::string> environment;
  };

  std::optional<StartFailure> prepare(const Program& program, const PmiServer& server, Prepared& prepared);
  void start_one(int local_rank, const Prepared& prepared, PmiServer& server);
  os::Descriptor open_input();
  bool forward_output(Process& process, int stream);
  void write_input();

  const Plan& plan_;
  int node_;
  Link& uplink_;
  std::vector<Process> processes_;
  int running_ = 0;
  std::vector<os::CpuSet> bindings_;
  os::Descriptor null_device_, listener_;
  os::Descriptor input_;
  std::string unwritten_input_;
  std::optional<int> open_mpi_rank_;
};

}  // namespace weft::launcher
