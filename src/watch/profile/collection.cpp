// The Profiler's start and end: the memory of the record, the alignment of the clocks, and the gather.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "os/local_socket.hpp"
#include "watch/profile/profiler.hpp"
#include "watch/report/messages.hpp"

namespace weft::watch {
namespace {

constexpr Size job_samples = 2 << 20;  // of all ranks together

Size events_of_rank(const Endpoint& endpoint) {
  return endpoint.settings.trace.empty() ? 0
                                         : divide_up(endpoint.settings.trace_events, endpoint.identity.size);
}

// The kernel kills a process that grows a file past `ulimit -f`, so under such a limit the record is private.
os::Mapping map_record(const Identity& identity, int file, Size size) {
  const Size offset = RankRecord::offset_of(identity.local_index());
  if (rlimit limit{}; file < 0 || ::getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY ||
                      TEMP_FAILURE_RETRY(::fallocate(file, 0, offset + size - 1, 1)) != 0)
    return os::Mapping::anonymous(size);
  return {file, offset, size};
}

// Returns how far this rank's clock is ahead of rank 0's, and the tolerance. Each rank asks its parent in the
// tree for the time, if that is on another node. The fastest round trip counts.
std::array<os::Nanoseconds, 2> measure_clock_offset(BootstrapCollective& job) {
  const Placement& nodes = job.endpoint().identity.placement;
  const os::Scheduler& clock = job.endpoint().scheduler;
  const auto trips_to = [&](int rank) { return nodes.node_of(rank) == nodes.node_of(job.rank()) ? 0 : 16; };
  const int parent = BootstrapCollective::parent_of(job.rank());
  std::array<os::Nanoseconds, 2> own{};
  if (job.rank() != 0) own = job.receive(parent).take<decltype(own)>();
  const auto [offset, error] = own;
  for (int trip = 0; trip < trips_to(parent); ++trip) {
    const os::Nanoseconds sent = clock.now(), theirs = job.exchange(parent, {}, parent).take<Size>();
    const os::Nanoseconds half = (clock.now() - sent) / 2;
    if (trip == 0 || error + half < own[1]) own = {offset + sent + half - theirs, error + half};
  }
  job.for_each_child(job.rank(), [&](int child) {
    for (int trip = 0; trip <= trips_to(child); ++trip) {
      if (trip > 0) job.receive(child);
      job.send(child, trip == 0 ? PackBuffer().put(own) : PackBuffer().put(clock.now()));
    }
  });
  return own;
}

}  // namespace

void run_profile_report(const Settings& settings, FunctionRef<std::string()> next_record) {
  auto [ours, theirs] = os::stream_pair();
  const std::string tool = weft_tool();
  const pid_t pid =
      start_tool({tool.c_str(), "profile-report", settings.profile.c_str(), settings.trace.c_str()},
                 theirs.get(), /*is_captured=*/false);
  if (pid < 0) say("warning: a profile or trace needs the program `weft`: " + errno_text(errno));
  theirs = {};
  for (std::string bytes; !(bytes = next_record()).empty();) os::send_with_descriptor(ours.get(), bytes);
  ::shutdown(ours.get(), SHUT_WR);
  if (pid > 0) TEMP_FAILURE_RETRY(::waitpid(pid, nullptr, 0));
}

Profiler::Profiler(Endpoint& endpoint, int node_file)
    : endpoint_(endpoint),
      mapping_(map_record(endpoint.identity, node_file, RankRecord::size_with(events_of_rank(endpoint)))) {
  ::madvise(mapping_.data(), mapping_.size(), MADV_NOHUGEPAGE);  // most of the record stays untouched
  endpoint.progress.observe_calls(*this);
}

void Profiler::start(BootstrapCollective& job, bool is_spawned) {
  sites_.add({"MPI_Init"});
  record_.job = endpoint_.identity.self.job;
  record_.rank = job.rank();
  record_.job_size = job.size();
  record_.is_spawned = is_spawned;
  record_.is_simulated = endpoint_.scheduler.is_simulated();
  record_.is_checked = endpoint_.settings.check;
  record_.is_oversubscribed = endpoint_.progress.is_oversubscribed();
  endpoint_.identity.host.copy(record_.host.data(), record_.host.size());
  std::string_view(program_invocation_short_name).copy(record_.program.data(), record_.program.size());
  record_.grid.capacity = std::clamp<Size>(job_samples / job.size() & ~1, 64, std::ssize(record_.samples));
  record_.event_capacity = events_of_rank(endpoint_);
  if (!record_.is_simulated) {
    const auto [offset, error] = measure_clock_offset(job);
    clock_offset_ = offset;
    record_.clock_error = error;
    job.gather(0, {});
    record_.origin = job.broadcast(0, PackBuffer().put(now())).take<os::Nanoseconds>() + offset;
  }
  sample(record_.since = record_.start = now(), {});
  record_.state = {Sample::computing, no_site, 0};
  record_.layout = RecordHeader::this_layout;
}

void Profiler::report(BootstrapCollective& job) {
  if (record_.layout == 0 || record_.has_ended) return;
  on_leave();  // MPI_Finalize ends here, so that the wait for the last rank is in the profile
  record_.end = now();
  record_.has_ended = true;
  if (record_.is_simulated) return;
  const auto [offset, error] = measure_clock_offset(job);
  record_.drift = offset - clock_offset_;
  record_.clock_error = std::max(record_.clock_error, error);
  // The records pass up the tree one at a time, in the order of the ranks.
  int index = -1;
  const auto next_record = [&] {
    if (++index == job.subtree_size(job.rank())) return std::string();
    if (index == 0) return record_.pack();
    return std::string(job.receive(job.rank() + std::bit_floor<unsigned>(index)).bytes());
  };
  if (job.rank() == 0) return run_profile_report(endpoint_.settings, next_record);
  for (std::string bytes; !(bytes = next_record()).empty();)
    job.send(BootstrapCollective::parent_of(job.rank()), PackBuffer(std::move(bytes)));
}

}  // namespace weft::watch
