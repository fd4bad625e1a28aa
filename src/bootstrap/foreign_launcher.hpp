// Joining a job under a launcher other than Weft's. Such a launcher gives a rank, a size and a key-value
// store. The ranks use those to agree on the job's id and secret, and to share each node's memory.
#pragma once

#include "bootstrap/launchers.hpp"
#include "bootstrap/node_listener.hpp"

namespace weft {

// The constructor of a derived class puts the rank, the sizes and the app_number in `identity_`.
class ForeignLauncher : public Bootstrap {
 public:
  // Collective. Fills in the rest of the identity, and gets the node's memory.
  void join();

  bool is_supervised() const override { return false; }
  std::string secret() override;
  void abort(int exit_status, std::string_view message) override;
  void abort_explained(int exit_status) override;

 protected:
  // Nothing if the launcher does not say which node each rank runs on.
  virtual std::optional<Placement> given_placement() = 0;
  // Without a placement: a name that the ranks of this node share, and their numbers with commas, if known.
  virtual std::string node_name() { return host_name(); }
  virtual std::string ranks_on_node() { return {}; }
  // Asks the launcher to end the job. It may return.
  virtual void request_abort(int exit_status) = 0;

  int own_rank() const { return identity_.self.rank; }

 private:
  std::string require(int owner, std::string_view key);
  Placement find_placement();
  Placement agree_on_placement();
  void connect_local_ranks();
  void accept_local_ranks(NodeListener& listener, int count);
  void connect_to_leader(int leader);

  std::string node_secret_, listener_name_;
  std::string abort_name_;  // made early, because abort() may have interrupted malloc
};

}  // namespace weft
