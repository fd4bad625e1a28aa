// Tests the paths between hosts. The hosts synchronise through the launcher, which does not use those paths.
#pragma once

#include "base/function_ref.hpp"
#include "bootstrap/bootstrap.hpp"
#include "os/scheduler.hpp"
#include "weft/doctor/results.hpp"

namespace weft::doctor {

struct PathTest {
  const Settings& settings;
  Bootstrap& bootstrap;
  std::vector<int> partners;  // the relation is symmetric
  HostResult& result;

  // Calls `probe` until it returns true or `limit` has passed, and `serve` until all hosts have finished.
  void run(os::Nanoseconds limit, FunctionRef<bool()> probe, FunctionRef<void()> serve) const;
};

// Both are collective over the hosts.
void test_rails(const PathTest& test);
// For "tcp" or "ofi".
void test_messages(const PathTest& test, const std::string& transport);

}  // namespace weft::doctor
