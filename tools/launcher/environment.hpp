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

// mpiexec's variables, overridden by this host's and then by the program's. Those of an enclosing job are
// left out.
Environment environment_for(const Plan& plan, const Program& program, bool is_in_slurm_step);

}  // namespace weft::launcher
