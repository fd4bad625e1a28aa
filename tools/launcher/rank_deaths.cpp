#include "launcher/rank_deaths.hpp"

#include <sys/wait.h>

#include <csignal>

#include "launcher/words.hpp"
#include "os/exit.hpp"

namespace weft::launcher {
namespace {

// Looking up source lines takes a core and blocks the agent, so it waits until the ranks have recovered, and
// is done for the first few deaths only.
constexpr Nanoseconds report_delay = 300 * os::millisecond;
constexpr int most_described = 3;

}  // namespace

void RankDeaths::add(int local_rank, std::optional<int> wait_status) {
  const auto [entry, is_new] = deaths_.try_emplace(local_rank, Death{now() + report_delay});
  if (wait_status) entry->second.wait_status = wait_status;
  if (!is_new) return;
  unreported_.push_back(local_rank);
  const int rank = ranks_.rank_of(local_rank);
  server_.announce_deaths({rank});
  uplink_.send({Kind::died, node_, 0, 0, encode_ranks({rank})});
  uplink_.send({Kind::exited, node_, rank, server_.mpi_state(local_rank).init_count});
  uplink_.flush();
}

// Not the whole process group, which may hold the mpiexec of a spawned job.
void RankDeaths::kill(const Message& message) {
  for (const int rank : decode_ranks(message.data)) {
    if (plan_.placement.node_of(rank) != node_) continue;
    const int local = plan_.placement.local_index(rank);
    const MpiState& state = server_.read_pending(local);
    if (!state.in_mpi || state.disconnected_at != never || has_died(local)) continue;
    aborted_.insert(local);
    ::kill(state.pid > 0 ? state.pid : ranks_.pid_of(local), SIGKILL);
  }
}

void RankDeaths::watch(Poller& poller) {
  if (!unreported_.empty()) poller.at(deaths_[unreported_.front()].report_at, [this] { report_next(); });
}

void RankDeaths::report_all() {
  while (!unreported_.empty()) report_next();
}

void RankDeaths::report_next() {
  const int local_rank = unreported_.front();
  const Death& death = deaths_[local_rank];
  unreported_.pop_front();
  if (aborted_.contains(local_rank)) return;
  const int rank = ranks_.rank_of(local_rank), status = death.wait_status.value_or(0);
  const std::string text =
      fmt::format("{} {}{}{}", plan_.describe(rank), death.wait_status ? describe_exit(status) : "ended",
                  WIFEXITED(status) ? " without calling MPI_Finalize" : "",
                  ++described_ <= most_described ? server_.last_calls(local_rank) : "");
  uplink_.send({Kind::death, node_, rank, std::max(os::exit_status_of(status), 1), text});
}

}  // namespace weft::launcher
