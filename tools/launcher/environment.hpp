// The variables that a rank starts with.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "launcher/plan.hpp"

namespace weft::launcher {

class Environment {
 public:
  Environment() = default;
  explicit Environment(std::vector<std::string> entries) : entries_(std::move(entries)) {}
  static Environment of_this_process();

  // Empty if unset.
  std::string_view get(std::string_view name) const;
  // `entry` is NAME=value.
  void set(std::string entry);
  void set(std::string_view name, std::string_view value);
  void unset(std::string_view name);
  const std::vector<std::string>& entries() const { return entries_; }

 private:
  std::vector<std::string> entries_;
};

// A program that stays on Open MPI's library finds no launcher of its own, and would be a job of one on every
// rank. This variable asks it for a component that does not exist, so that its MPI_Init fails.
inline constexpr std::string_view open_mpi_guard = "OMPI_MCA_bml=this-program-did-not-load-Weft";

// The only variables, besides Slurm's own, that srun carries to the relays. It does not encrypt them.
inline constexpr std::string_view variables_for_srun =
    "PATH,LD_LIBRARY_PATH,HOME,USER,TMPDIR,HOSTNAME,DISPLAY,KRB5CCNAME,XDG_RUNTIME_DIR,"
    "CUDA_VISIBLE_DEVICES,ROCR_VISIBLE_DEVICES,HIP_VISIBLE_DEVICES,ZE_AFFINITY_MASK,GPU_DEVICE_ORDINAL";

inline std::string_view name_in(std::string_view entry) { return entry.substr(0, entry.find('=')); }

// `pattern` is a name, or the start of one and then "*".
bool matches_name(std::string_view pattern, std::string_view name);

// True for a variable that describes a rank of an enclosing job.
bool belongs_to_a_job(std::string_view entry);
// mpiexec's variables for a scheduler's command that carries them to other hosts: without those of an
// enclosing job, which hold its secret, and without those of this host's GPUs.
Environment environment_for_scheduler();

// mpiexec's variables, overridden by this host's and then by the program's. Those of an enclosing job are
// left out.
Environment environment_for(const Plan& plan, const Program& program, bool is_in_slurm_step);

// The variables in which wrapper scripts look for their rank, in the names of all MPIs. `environment` is
// that of the rank's program.
std::vector<std::string> rank_variables(const Plan& plan, const Environment& environment, int rank);

}  // namespace weft::launcher
