// What `weft doctor` learns on each host, and what it concludes from all of them.
#pragma once

#include <string>
#include <vector>

#include "base/settings.hpp"
#include "weft/verbs_info.hpp"

namespace weft::doctor {

// The test of one direction of one path, with ever larger packets.
struct PathResult {
  int to = 0;                  // the number of the other host
  std::string rail, far_rail;  // the ports at both ends, or "tcp" or "ofi"
  Size wanted = 0;             // the bytes in the largest packet that should pass
  Size passed = 0;             // the bytes in the largest that did
  std::string fault;

  bool is_healthy() const { return passed > 0 && passed == wanted; }
};

struct HostResult {
  int number = 0;
  std::string host;
  VerbsInfo rdma;                      // no ports if WEFT_TRANSPORTS leaves verbs out
  std::vector<PathResult> crossings;   // one for each path tested from this host
  std::vector<int> without_rdma_path;  // hosts none of whose RDMA ports can be paired with one here
  std::vector<std::string> refusals;   // errors from opening this host's transports
};

struct Finding {
  bool is_fault = true;
  std::vector<std::string> hosts;
  std::string text, remedy;
};

// Run by one process on each host of a job.
HostResult examine(const Settings& settings);

// `results` are in the order of their host numbers.
std::vector<Finding> diagnose(const std::vector<HostResult>& results);
std::string write_report(const std::vector<HostResult>& results, const std::vector<Finding>& findings);

// "a, b and c", cut short if they are many.
std::string list_hosts(const std::vector<std::string>& hosts);

}  // namespace weft::doctor
