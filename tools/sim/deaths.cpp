#include "sim/deaths.hpp"

#include <algorithm>

#include "sim/network/packet.hpp"

namespace weft::sim {
namespace {

// From a rank's death through its agent and the front end to another node, without a seed. It is assumed.
constexpr os::Nanoseconds notice_time = 200 * os::microsecond;

}  // namespace

// A recovery is a few messages long, so half of the later victims start counting at the death before theirs.
Deaths::Deaths(const Plan& plan, const Placement& placement, Random& rng)
    : plan_(plan), placement_(placement), rng_(rng) {
  if (!plan.kills) return;
  const Size most = std::min(plan.most_kills, std::max(plan.ranks - 1, 1));
  for (const Size count = most > 1 ? 1 + rng.below(most) : 1; std::ssize(victims_) < count;) {
    const int rank =
        victims_.empty() && plan.victim >= 0 ? plan.victim : static_cast<int>(rng.below(plan.ranks));
    if (std::ranges::count(victims_, rank, &Victim::rank) > 0) continue;
    const bool follows = !victims_.empty() && rng.one_in(2);
    const int bits = follows ? 6 : plan.tolerates_faults && rng.one_in(2) ? 20 : 10;
    victims_.push_back({rank, rng.of_any_scale(bits), follows ? victims_.size() : 0});
  }
}

bool Deaths::is_due(int rank) {
  const auto victim = std::ranges::find(victims_, rank, &Victim::rank);
  return victim != victims_.end() && dead_.size() >= victim->after_deaths && victim->messages_left-- == 0;
}

std::optional<int> Deaths::next_victim() const {
  return victims_.empty() || !dead_.empty() ? std::nullopt : std::optional(victims_.front().rank);
}

// The seed picks when the launcher notices a death: before the other ranks do, or long after.
void Deaths::announce(int rank, os::Nanoseconds now) {
  if (rank == job_over && std::exchange(is_job_over_, true)) return;
  if (rank != job_over) dead_.push_back(rank);
  if (!plan_.tolerates_faults) return void(notices_.insert({now + rng_.of_any_scale(32), {0, rank}}));
  for (int node = 0; node < placement_.node_count(); ++node)
    notices_.insert({now + (plan_.seed == 0 ? notice_time : rng_.of_any_scale(24)), {node, rank}});
}

DeathLog& Deaths::log_of(int node) {
  DeathLog*& log = logs_[node];
  if (!log) log = new (allocate_uncounted(DeathLog::size_for(plan_.ranks))) DeathLog{};
  return *log;
}

void Deaths::deliver_notice(Timeline& timeline) {
  const auto notice = notices_.extract(notices_.begin());
  const auto [node, rank] = notice.mapped();
  DeathLog& log = log_of(node);
  if (rank == job_over)
    log.is_job_over = true;
  else
    log.rank_at(log.count++) = rank;
  for (int local = 0; local < placement_.ranks_on(node); ++local)
    timeline.wake(placement_.rank_at(node, local), notice.key());
}

}  // namespace weft::sim
