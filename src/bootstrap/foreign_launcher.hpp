// Joining a job under a launcher other than Weft's. Such a launcher gives a rank, a size and a key-value
// store. The ranks use those to agree on the job's id and secret, and to share each node's memory.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "bootstrap/bootstrap.hpp"
#include "bootstrap/launchers.hpp"

namespace weft {

class ForeignLauncher : NonMovable {
 public:
  virtual ~ForeignLauncher() = default;

  // Nothing if the launcher does not say which node each rank runs on.
  virtual std::optional<Placement> placement() = 0;
  // Without a placement: a name that the ranks of this node share, and their numbers with commas, if known.
  virtual std::string node_name() { return host_name(); }
  virtual std::string ranks_on_node() { return {}; }

  // As in Bootstrap.
  virtual void publish(std::string_view key, std::string_view value) = 0;
  virtual void fence() = 0;
  virtual std::optional<std::string> look_up(int rank, std::string_view key) = 0;
  virtual void finalize() = 0;

  // Asks the launcher to end the job. It may return.
  virtual void abort(int exit_status) = 0;

  // Set by the constructor of each launcher.
  int own_rank = 0;
  int job_size = 1;
  int app_number = 0;
  int universe_size = 0;
};

// PMI-1 on the inherited PMI_FD: Hydra, and srun --mpi=pmi2.
std::unique_ptr<ForeignLauncher> connect_pmi();
// Open MPI's mpirun, and srun --mpi=pmix.
std::unique_ptr<ForeignLauncher> connect_pmix(const std::string& library);

std::unique_ptr<Bootstrap> join_foreign_launcher(std::unique_ptr<ForeignLauncher> launcher);

}  // namespace weft
