// mpiexec's part in --profile and --trace. The ranks report by themselves in MPI_Finalize. If the job ends
// before that, each agent reads the records that its ranks have left in the node's shared memory, and the
// front end runs `weft profile-report` on them.
#pragma once

#include <map>
#include <string>

#include "launcher/flags.hpp"
#include "launcher/job.hpp"
#include "launcher/link.hpp"

namespace weft::launcher {

void read_profile_flag(OptionParser& parser);
void read_trace_flag(OptionParser& parser);

// For an agent whose ranks have exited. `node_memory` may be negative.
void send_profile_records(const Plan& plan, int node, int node_memory, Link& uplink);

class ProfileRecords {
 public:
  // Throws if the job's profile or trace could not be written.
  explicit ProfileRecords(const Job& job);

  // Takes a message of Kind::profile.
  void take(const Message& piece);
  // Prints or writes the profile and the trace, if any record has come.
  void report() const;

 private:
  const Job& job_;
  std::map<int, std::string> incomplete_;  // by rank
  os::Descriptor complete_;                // a memfd
};

}  // namespace weft::launcher
