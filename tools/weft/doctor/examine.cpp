// The part of `weft doctor` that runs on each host: it picks the partner hosts, and runs the path tests.
#include <algorithm>
#include <future>
#include <set>

#include "weft/doctor/path_tests.hpp"

namespace weft::doctor {
namespace {

constexpr int most_hosts_in_all_pairs = 16;
constexpr os::Nanoseconds poll_interval = 10 * os::millisecond;

// The hosts to test against: all others in a small cluster, and otherwise those at distances of 1, 2, 4 and
// so on, which covers near and far switches at logarithmic cost.
std::vector<int> partners_of(int host, int count) {
  std::set<int> partners;
  for (int step = 1; step < count; step += count <= most_hosts_in_all_pairs ? 1 : step)
    partners.insert({(host + step) % count, (host + count - step) % count});
  return {partners.begin(), partners.end()};
}

}  // namespace

void PathTest::run(os::Nanoseconds limit, FunctionRef<bool()> probe, FunctionRef<void()> serve) const {
  os::SystemScheduler clock;
  for (const os::Nanoseconds end = clock.now() + limit; !probe() && clock.now() < end;) {
    serve();
    clock.sleep({}, poll_interval);
  }
  auto all_done = std::async(std::launch::async, [&] { bootstrap.fence(); });
  while (all_done.wait_for(std::chrono::nanoseconds(poll_interval)) != std::future_status::ready) serve();
  all_done.get();
}

HostResult examine(const Settings& settings) {
  const std::unique_ptr<Bootstrap> bootstrap = join_job(settings);
  const Identity& self = bootstrap->identity();
  HostResult result{self.self.rank, self.host};
  const PathTest test{settings, *bootstrap, partners_of(result.number, self.size), result};
  const auto allows = [&](const char* name) {
    return std::count(settings.transports.begin(), settings.transports.end(), name) > 0;
  };

  if (allows("verbs")) {
    result.rdma = describe_verbs(settings);
    test_rails(test);
  }
  if (allows("ofi")) test_messages(test, "ofi");
  // RDMA connections are set up over TCP.
  if (allows("tcp") || allows("verbs")) test_messages(test, "tcp");
  bootstrap->finalize();
  return result;
}

}  // namespace weft::doctor
