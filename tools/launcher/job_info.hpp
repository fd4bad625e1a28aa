// What mpiexec publishes about its job, so that `weft status` can find the job's other hosts.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/types.hpp"
#include "os/descriptor.hpp"

namespace weft::launcher {

// The job's id as users see it: "j" and eight hexadecimal digits.
std::string job_name(JobId job);

struct JobInfo {
  static constexpr char file_name[] = "weft-job";

  // Returns a memfd with the text, which `weft status` finds for as long as it is open.
  os::Descriptor publish() const;
  static std::optional<JobInfo> parse(const std::string& text);

  std::string job;
  int size = 0;
  std::string ssh;
  std::string slurm_job;  // if the hosts are reached with srun
  std::vector<std::string> hosts;
};

}  // namespace weft::launcher
