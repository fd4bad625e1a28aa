// Charges waiting time to the rank and the code that were late.
//
// The samples of one instant form a wait-for graph. A late rank is one that others wait for, directly or
// through other waiting ranks, and that does not wait itself. A breadth-first search from the late ranks,
// against the edges, gives each waiting rank the nearest one. A wait that it does not reach is for a message
// on its way, and counts as communication.
#include <random>
#include <set>

#include "weft/profile/words.hpp"

namespace weft::tool::profile {
namespace {

// A rank that is inside MPI counts as late only in calls that take it this long on average.
constexpr Nanoseconds long_call = 100 * os::microsecond;

class WaitAnalysis {
 public:
  explicit WaitAnalysis(Profile& profile)
      : profile_(profile), now_(profile.ranks.size()), late_(now_.size()), waiters_(now_.size()) {
    std::map<std::string, int> numbers;
    for (const Site& site : profile.sites) {
      call_of_.push_back(numbers.try_emplace(site.call, numbers.size()).first->second);
      needs_all_ranks_.push_back(starts_with_any(
          site.call,
          {"MPI_Barrier", "MPI_All", "MPI_Reduce", "MPI_Gather", "MPI_Finalize", "MPI_Comm_", "MPI_Win_"}));
    }
  }

  void run() {
    for (Rank& rank : profile_.ranks)
      if (rank.is_recorded()) rank.late.assign(profile_.sample_count, no_rank);
    for (Size instant = 0; instant < profile_.sample_count; ++instant) {
      make_graph(instant);
      spread_from(Sample::computing);
      share_among_members();
      spread_from(Sample::in_mpi);
      charge(instant);
    }
    for (auto& entry : code_) profile_.late_code.push_back(std::move(entry.second));
    std::ranges::stable_sort(profile_.late_code, {}, [](const LateCode& code) { return -code.time; });
  }

 private:
  using Collective = std::pair<int, std::uint64_t>;  // its call and its group

  int size() const { return static_cast<int>(now_.size()); }

  void make_graph(Size instant) {
    for (std::vector<int>& waiters : waiters_) waiters.clear();
    for (int rank = 0; rank < size(); ++rank) {
      const Rank& own = profile_.ranks[rank];
      now_[rank] = own.is_recorded() ? own.samples[instant] : Sample{};
      late_[rank] = no_rank;
      if (now_[rank].activity != Sample::waiting) continue;
      for (const int other : now_[rank].awaited)
        if (other >= 0 && other < size() && other != rank) waiters_[other].push_back(rank);
    }
  }

  bool holds_up(int rank, int waiter) const {
    const Sample& own = now_[rank];
    if (own.activity != Sample::in_mpi) return true;
    const auto stats = profile_.ranks[rank].sites.find(own.site);
    return call_of_[own.site] != call_of_[now_[waiter].site] && stats != profile_.ranks[rank].sites.end() &&
           stats->second.time / long_call >= stats->second.calls;
  }

  // The order is random, so that ranks which are late together share the time evenly over many instants.
  void spread_from(Sample::Activity activity) {
    queue_.clear();
    for (int rank = 0; rank < size(); ++rank)
      if (now_[rank].activity == activity && !waiters_[rank].empty()) queue_.push_back(rank);
    std::shuffle(queue_.begin(), queue_.end(), random_);
    spread();
  }

  void spread() {
    for (std::size_t next = 0; next < queue_.size(); ++next) {
      const int rank = queue_[next];
      for (const int waiter : waiters_[rank]) {
        if (!holds_up(rank, waiter)) continue;
        if (late_[rank] == no_rank) late_[rank] = rank;
        if (late_[waiter] != no_rank) continue;
        late_[waiter] = late_[rank];
        queue_.push_back(waiter);
      }
    }
  }

  // The collective that a rank is in or computes towards, if each of its members needs all the others.
  std::optional<Collective> collective_of(int rank) const {
    const SiteId site = now_[rank].site;
    const auto& groups = profile_.ranks[rank].groups;
    const auto group = groups.find(site);
    if (site == no_site || !needs_all_ranks_[site]) return std::nullopt;
    if (group != groups.end()) return Collective{call_of_[site], group->second};
    return profile_.sites[site].call == "MPI_Finalize" ? std::optional(Collective{call_of_[site], 0})
                                                       : std::nullopt;
  }

  // All members that still compute towards a collective are late for it, but its algorithm may wait for one
  // of them at a time, and a sample lists only four. So the time is shared among them. A wait that the search
  // has not reached although its list is complete may be in the previous call, which they have left.
  void share_among_members() {
    std::map<Collective, std::vector<int>> missing;
    for (int rank = 0; rank < size(); ++rank)
      if (const auto collective =
              now_[rank].activity == Sample::computing ? collective_of(rank) : std::nullopt)
        missing[*collective].push_back(rank);
    std::set<Collective> awaited;
    queue_.clear();
    for (int rank = 0; rank < size() && !missing.empty(); ++rank) {
      const auto collective = now_[rank].activity == Sample::waiting ? collective_of(rank) : std::nullopt;
      const auto found = collective ? missing.find(*collective) : missing.end();
      if (found == missing.end()) continue;
      const std::vector<int>& members = found->second;
      if (late_[rank] == no_rank ? now_[rank].awaited.back() < 0
                                 : !std::ranges::binary_search(members, late_[rank]))
        continue;
      if (awaited.insert(*collective).second)
        for (const int member : members) late_[member] = member;
      late_[rank] = members[random_() % members.size()];
      queue_.push_back(rank);
    }
    spread();
  }

  void charge(Size instant) {
    const Nanoseconds time = profile_.sample_period;
    for (int rank = 0; rank < size(); ++rank) {
      const int late = late_[rank];
      if (late == no_rank) continue;
      profile_.ranks[rank].late[instant] = late;
      if (late == rank) continue;
      profile_.ranks[rank].waiting += time;
      profile_.ranks[late].waited_for += time;
      profile_.sites[now_[rank].site].waiting += time;
      const LateCode::Place place{now_[late].activity == Sample::in_mpi, now_[late].previous,
                                  now_[late].site};
      LateCode& code = code_.try_emplace(place, LateCode{place}).first->second;
      code.time += time;
      code.late_ranks[late] += time;
      code.waiting_sites[now_[rank].site] += time;
    }
  }

  Profile& profile_;
  std::vector<int> call_of_;           // by site: a number for the call's name
  std::vector<bool> needs_all_ranks_;  // by site
  std::map<LateCode::Place, LateCode> code_;
  std::minstd_rand random_;

  // Of the current instant, by rank.
  std::vector<Sample> now_;
  std::vector<int> late_;  // as Rank::late
  std::vector<std::vector<int>> waiters_;
  std::vector<int> queue_;
};

}  // namespace

std::vector<int> LateCode::chief_ranks() const {
  const Nanoseconds most = largest(late_ranks, 1).front().second;
  std::vector<int> ranks;
  for (const auto& [rank, own] : late_ranks)
    if (2 * own >= most) ranks.push_back(rank);
  return ranks;
}

Nanoseconds LateCode::time_charged_to(const std::vector<int>& ranks) const {
  Nanoseconds sum = 0;
  for (const int rank : ranks)
    if (const auto found = late_ranks.find(rank); found != late_ranks.end()) sum += found->second;
  return sum;
}

void charge_waiting_time(Profile& profile) {
  WaitAnalysis(profile).run();
  // Waiting time is an estimate from samples, while the time in MPI is measured.
  for (Site& site : profile.sites) site.waiting = std::min(site.waiting, site.stats.time);
  for (Rank& rank : profile.ranks)
    profile.waiting += rank.waiting = std::min(rank.waiting, rank.header.mpi_time);
}

}  // namespace weft::tool::profile
