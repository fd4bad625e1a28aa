// The MPIR process acquisition interface, through which a parallel debugger finds the ranks. The debugger
// reads and writes variables of mpiexec, and stops it in MPIR_Breakpoint.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "launcher/plan.hpp"

namespace weft::launcher {

// True if a debugger has started mpiexec, and wants the ranks to wait in MPI_Init until it has attached.
bool is_being_debugged();

// For an agent: the data of a message of Kind::processes, from its ranks' process ids.
std::string encode_processes(const std::vector<pid_t>& pids);

// Owns what MPIR_proctable points to.
class ProcessTable : NonMovable {
 public:
  explicit ProcessTable(const Plan& plan) : plan_(plan) {}
  ~ProcessTable();

  // Returns true for the last node, once a debugger has had its turn in MPIR_Breakpoint.
  bool add_node(int node, std::string_view encoded);

 private:
  const Plan& plan_;
  std::deque<std::string> programs_;
  int nodes_ = 0;
};

}  // namespace weft::launcher
