// Finds the user's running jobs, and reads the ranks' states from their status pages.
//
// The pages lie in a memfd, reached through /proc/PID/fd, which only the owner of the process may open. Other
// hosts are read by running `weft status --raw` there.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "watch/report/table.hpp"

namespace weft::tool {

struct JobStatus {
  // The ranks that others wait for, and that are not waiting themselves.
  watch::RankSet holding_up() const;

  std::string id;
  std::string program;
  int size = 0;
  watch::ReportTable table;
};

// `name` is a job's id, the process id of its mpiexec or of a rank, or its Slurm job; empty for all jobs.
// `hosts` are asked as well as those that the job is known to have. The stacks of ranks in a long wait are
// always there; `with_stacks` adds those of the others.
std::vector<JobStatus> look_at_jobs(const std::string& name, const std::vector<std::string>& hosts,
                                    bool with_stacks);

// The state of this host's ranks, as the lines that look_at_jobs reads on another host.
std::string raw_status(const std::string& name, bool with_stacks);

// The state and the stacks of the ranks that this agent of mpiexec has started.
watch::ReportTable look_at_agents_ranks(pid_t agent);

}  // namespace weft::tool
