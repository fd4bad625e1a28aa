// The profile of a job: the ranks' records (watch/profile/record.hpp), and what the analysis derives from
// them. Unless it says otherwise, a time is the sum over all ranks.
#pragma once

#include <cstdio>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "watch/profile/record.hpp"

namespace weft::tool::profile {

using os::Nanoseconds;
using watch::CallStats;
using watch::no_site;
using watch::Sample;
using watch::SiteId;

inline constexpr int no_rank = -1;

// An MPI call at one place, reached through one chain of callers.
struct Site {
  std::string call;
  std::string at;                    // as "heat.c:20 (exchange)"; may be empty
  std::vector<std::string> callers;  // the innermost first
  CallStats stats{};
  Nanoseconds waiting = 0;  // the part of its time that is charged to late ranks
  int ranks = 0;            // that made the call
  int unfinished = 0;       // ranks that were in it when the job was ended
  // How many callers tell it from the other sites with this call and place.
  std::size_t telling_callers = 0;
};

// The SiteIds in it are indices into Profile::sites.
struct Rank {
  bool is_recorded() const { return header.layout != 0; }
  Nanoseconds run_time() const { return header.end - header.start; }

  watch::RecordHeader header{};
  std::map<SiteId, CallStats> sites;
  std::map<SiteId, std::uint64_t> groups;  // of the sites that call collectives on only one: its hash
  std::vector<Sample> samples;
  std::vector<watch::TraceEvent> events;
  Size calls = 0, bytes_sent = 0, bytes_received = 0;
  // For each sample: the late rank that this one waits for, itself if others wait for it, or no_rank.
  std::vector<int> late;
  Nanoseconds waiting = 0;     // of this rank, for late ones
  Nanoseconds waited_for = 0;  // of other ranks, for this one
};

// Code that ranks were running while others waited for them.
struct LateCode {
  // The ranks that are charged at least half as much as the latest one.
  std::vector<int> chief_ranks() const;
  Nanoseconds time_charged_to(const std::vector<int>& ranks) const;

  struct Place {
    bool is_in_mpi;
    SiteId after, before;  // the calls around the code; in MPI, both are the call itself
    auto operator<=>(const Place&) const = default;
  } place;
  Nanoseconds time = 0;
  std::map<int, Nanoseconds> late_ranks;
  std::map<SiteId, Nanoseconds> waiting_sites;
};

struct Finding {
  const char* kind;
  Nanoseconds time;
  SiteId site;
  std::string title, detail, advice;
  std::vector<int> ranks;  // that were late
};

// Between two ranks. Either may be no_rank, for other jobs and for the peers that a rank could not list.
struct Transfers {
  int from, to;
  Size messages, bytes;
};

struct Profile {
  watch::RecordHeader job{};  // that of the lowest recorded rank
  std::vector<Rank> ranks;    // all of the job
  std::vector<Site> sites;
  std::vector<Transfers> traffic;  // sorted
  std::array<CallStats, 6> sizes{};
  int recorded_ranks = 0, hosts = 0;
  bool is_complete = true;  // all ranks reached the end of MPI_Finalize
  bool is_oversubscribed = false;
  Nanoseconds duration = 0, clock_error = 0;  // not sums
  Nanoseconds run_time = 0, mpi_time = 0, waiting = 0;
  Size sample_count = 0;  // of each recorded rank
  Nanoseconds sample_period = 0;

  std::vector<LateCode> late_code;  // the costliest first
  std::vector<Finding> findings;    // the same
};

// Reads packed records up to the end of `input`. Returns nothing if there are none, and throws if one is cut
// short or damaged.
std::optional<Profile> read_profile(std::FILE* input);
// Charges the waiting time to the ranks and the code that were late.
void charge_waiting_time(Profile& profile);
// The three findings with the most time, at most.
std::vector<Finding> make_findings(const Profile& profile);

// The entries of a map with the most time, the largest first.
template <class Map, class TimeOf = std::identity>
auto largest(const Map& map, std::size_t most, const TimeOf& time_of = {}) {
  std::vector<std::pair<typename Map::key_type, typename Map::mapped_type>> entries(map.begin(), map.end());
  std::ranges::stable_sort(entries, {}, [&](const auto& entry) { return -time_of(entry.second); });
  entries.resize(std::min(entries.size(), most));
  return entries;
}

}  // namespace weft::tool::profile
