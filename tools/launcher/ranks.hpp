// The processes of one node's ranks, and their standard streams.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "launcher/children.hpp"
#include "launcher/link.hpp"
#include "launcher/plan.hpp"
#include "launcher/pmi_server.hpp"
#include "launcher/preload.hpp"
#include "launcher/rank_input.hpp"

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
  void give_input(std::string bytes) { input_.give(std::move(bytes)); }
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
  // What the ranks of one program have in common.
  struct Prepared {
    std::string folder, path;
    Environment environment;
    Threading threading;
    std::vector<std::string> gpus;  // to divide among the ranks, if CUDA_VISIBLE_DEVICES has named them
  };

  std::optional<StartFailure> enter_folder(const Program& program, Prepared& prepared);
  std::optional<StartFailure> prepare(const Program& program, const PmiServer& server, Prepared& prepared);
  void bind(const std::map<int, Prepared>& programs);
  std::string gpus_of(int local_rank, const Prepared& prepared);
  void start_one(int local_rank, const Program& program, const Prepared& prepared, PmiServer& server);
  bool forward_output(Process& process, int stream);
  void note(std::string text) { uplink_.send({.kind = Kind::note, .data = std::move(text)}); }

  const Plan& plan_;
  int node_;
  Link& uplink_;
  std::vector<Process> processes_;
  int running_ = 0;
  std::vector<os::CpuSet> bindings_;
  os::Descriptor null_device_, listener_;
  RankInput input_{node_, uplink_};
  PreloadedPrograms preloaded_;
  std::optional<int> open_mpi_rank_;
};

}  // namespace weft::launcher
