// Picks what is most worth acting on. Each moment in MPI belongs to one candidate: to the code that was late,
// or else to the call itself. So the findings do not overlap, and their times can be compared.
#include <fmt/core.h>

#include <cctype>
#include <numeric>

#include "watch/deadlock/wait_inspector.hpp"
#include "weft/profile/words.hpp"

namespace weft::tool::profile {
namespace {

constexpr std::size_t findings_kept = 3;

std::string capitalised(std::string text) {
  text[0] = static_cast<char>(std::toupper(text[0]));
  return text;
}

// The ranks that spend clearly longer than the others in some code.
struct Imbalance {
  Imbalance(const Profile& profile, const LateCode::Place& place) {
    std::vector<Size> samples;
    for (const Rank& rank : profile.ranks) {
      const auto is_there = [&](const Sample& sample) {
        return sample.activity == Sample::computing && sample.previous == place.after &&
               sample.site == place.before;
      };
      samples.push_back(
          std::count_if(rank.samples.begin(), rank.samples.begin() + std::ssize(rank.late), is_there));
    }
    const Size total = std::accumulate(samples.begin(), samples.end(), Size{0});
    const double threshold =
        (fraction(total, profile.recorded_ranks) + static_cast<double>(std::ranges::max(samples))) / 2;
    Size theirs = 0;
    for (int rank = 0; rank < std::ssize(samples); ++rank) {
      if (static_cast<double>(samples[rank]) <= threshold) continue;
      ranks.push_back(rank);
      theirs += samples[rank];
    }
    time_each = theirs * profile.sample_period / std::max<Size>(std::ssize(ranks), 1);
    others_each = (total - theirs) * profile.sample_period /
                  std::max<Size>(profile.recorded_ranks - std::ssize(ranks), 1);
  }

  std::vector<int> ranks;
  Nanoseconds time_each, others_each;
};

Finding late_code_finding(const Profile& profile, const LateCode& code) {
  const SiteId site = largest(code.waiting_sites, 1).front().first;
  const Imbalance imbalance(profile, code.place);
  // The difference in work must explain the waiting, and those ranks must be the ones that it is charged to.
  const Size others = profile.recorded_ranks - std::ssize(imbalance.ranks);
  const bool is_imbalance = 2 * others * (imbalance.time_each - imbalance.others_each) >= code.time &&
                            2 * code.time_charged_to(imbalance.ranks) >= code.time;
  Finding finding{"late_ranks", code.time, site};
  finding.ranks = code.chief_ranks();
  const bool takes_turns = !is_imbalance && (2 * code.time_charged_to(finding.ranks) < code.time ||
                                             2 * std::ssize(finding.ranks) > profile.recorded_ranks);
  if (is_imbalance) finding.ranks = imbalance.ranks;
  if (takes_turns) finding.ranks.clear();

  const bool is_one = finding.ranks.size() == 1;
  const std::string who = takes_turns ? "" : rank_words(finding.ranks);
  finding.title = takes_turns
                      ? "Ranks wait for each other in turn"
                      : fmt::format("{} {} other ranks waiting", capitalised(who), is_one ? "keeps" : "keep");
  const bool ends_there = !code.place.is_in_mpi && code.place.before == site;
  const std::string where = !ends_there                ? code_words(profile, code.place)
                            : code.place.after == site ? "between two of these calls"
                                                       : fmt::format("between {} and that call",
                                                                     site_words(profile, code.place.after));
  finding.detail = fmt::format("Ranks waited {} in all, mostly in {}. Meanwhile {} {} {}.",
                               time_words(code.time), site_words(profile, site),
                               takes_turns ? "others were"
                               : is_one    ? who + " was"
                                           : "the late ones were",
                               code.place.is_in_mpi ? "busy" : "computing", where);
  if (code.place.is_in_mpi) {
    finding.advice =
        "Make that call cheaper, spread it over more ranks, or send what the others need before it.";
  } else if (code.place.before == no_site) {
    finding.advice =
        "The job was ended before that code reached its next MPI call. See whether it ever would.";
  } else if (is_imbalance && 20 * imbalance.others_each < imbalance.time_each) {
    finding.advice = fmt::format(
        "That code takes {} on {}, and next to no time on the other ranks. Share its work out, or give the "
        "others work meanwhile.",
        time_words(imbalance.time_each), is_one ? "this rank" : "each of them");
  } else if (is_imbalance) {
    finding.advice = fmt::format(
        "That code takes {} on {}, and {} on the other ranks. Move work to them. If the work is equal, look "
        "for a slow or shared core.",
        time_words(imbalance.time_each), is_one ? "this rank" : "each of them",
        time_words(imbalance.others_each));
  } else if (!takes_turns) {
    finding.advice =
        "Other ranks spend as long in that code without being waited for. Send the results that are needed "
        "earlier, or even out the work among the ranks that communicate.";
  } else {
    finding.advice =
        "No rank is late there most of the time: the work varies from step to step, or each rank needs "
        "another's result first. Send results earlier, and wait for them later.";
  }
  if (const std::string& call = profile.sites[site].call;
      starts_with_any(call, {"MPI_Send", "MPI_Ssend", "MPI_Rsend"}) && !call.starts_with("MPI_Sendrecv"))
    finding.advice += " The senders wait for a receive: post it with MPI_Irecv before that code.";
  return finding;
}

// A call at one place, whatever its callers.
struct CallCost {
  SiteId costliest_site = no_site;
  CallStats stats{};
  Nanoseconds time = 0;  // that is not charged to late ranks
  int ranks = 0, unfinished = 0;
};

Finding call_finding(const Profile& profile, const CallCost& cost) {
  const Site& site = profile.sites[cost.costliest_site];
  const std::string& call = site.call;
  const Size calls = std::max<Size>(cost.stats.calls, 1), bytes_each = cost.stats.bytes / calls;
  const Nanoseconds time_each = cost.time / calls;
  Finding finding{"call", cost.time, cost.costliest_site, "Time in " + call};
  finding.detail =
      fmt::format("{}{} took {} in {}{}, {} each. That leaves out the waits for late ranks.", call,
                  site.at.empty() ? "" : " at " + site.at, time_words(cost.time), count_words(calls, "call"),
                  bytes_each > 0 ? " of " + byte_words(bytes_each) : "", time_words(time_each));
  const auto set = [&](const char* kind, std::string title, const char* advice) {
    finding.kind = kind;
    finding.title = std::move(title);
    finding.advice = advice;
    return finding;
  };
  const bool is_frequent = calls >= 10 * Size{cost.ranks} && time_each < os::millisecond;
  const bool is_reduction = starts_with_any(call, {"MPI_Allreduce", "MPI_Reduce", "MPI_Scan", "MPI_Exscan"});

  if (cost.unfinished > 0 && 2 * cost.unfinished * cost.stats.longest >= cost.stats.time)
    return set("unfinished",
               fmt::format("The job ended with {} in {}", count_words(cost.unfinished, "rank"), call),
               "Most of that time is one call that never returned. Look for a message that was never sent.");
  if (watch::is_polling_call(call))
    return set("polling", "Polling with " + call,
               "Poll less often between pieces of work. With no work to do, a blocking call such as "
               "MPI_Waitany or MPI_Probe returns as soon.");
  if (call.starts_with("MPI_File_"))
    return set(
        "file", "File access in " + call,
        bytes_each == 0 ? "Open, synchronise and close files less often."
        : bytes_each < MiB || call.find("_all") == std::string::npos
            ? "Access the file in fewer and larger pieces, with collective calls such as "
              "MPI_File_write_at_all."
            : "Overlap it with computing through the MPI_File_i calls, and check the file's striping.");
  if (call == "MPI_Barrier")
    return set(
        "barrier", "Time in barriers",
        "Messages and collectives order themselves. Remove the barrier unless it orders files or windows.");
  if (call.starts_with("MPI_Wait"))
    return set("completion", "Transfers that end in " + call,
               "Start the transfers earlier and compute before waiting for them. Combine small messages to "
               "one rank.");
  if (call.starts_with("MPI_Win_"))
    return set("window", "Time in " + call,
               "Use fewer epochs with more accesses in each, and keep windows for reuse.");
  if (is_frequent && cost.stats.bytes > 0 && bytes_each <= KiB)
    return set("latency", "Many small calls of " + call,
               is_reduction ? "Each pays the full latency. Reduce several values in one call, do it less "
                              "often, or overlap it "
                              "with computing through the nonblocking form."
                            : "Each pays the full latency. Combine them into fewer and larger ones.");
  if (bytes_each > 16 * KiB)
    return set("bandwidth", "Large transfers in " + call,
               "Move less data, keep it contiguous, or overlap the transfer with computing. `weft doctor` "
               "shows whether "
               "the fastest network is in use.");
  finding.advice = calls > cost.ranks ? "Make the call less often, or keep its result."
                                      : "It is made only once, so its share will fall in a longer run.";
  return finding;
}

std::vector<CallCost> call_costs(const Profile& profile) {
  std::map<std::pair<std::string, std::string>, CallCost> by_place;
  for (std::size_t id = 0; id < profile.sites.size(); ++id) {
    const Site& site = profile.sites[id];
    if (site.call == "MPI_Finalize" && site.unfinished == 0) continue;
    CallCost& cost = by_place[{site.call, site.at}];
    if (cost.costliest_site == no_site || site.stats.time > profile.sites[cost.costliest_site].stats.time)
      cost.costliest_site = static_cast<SiteId>(id);
    cost.stats.add(site.stats);
    cost.time += site.stats.time - site.waiting;
    cost.ranks = std::max(cost.ranks, site.ranks);
    cost.unfinished += site.unfinished;
  }
  std::vector<CallCost> costs;
  for (const auto& entry : largest(by_place, findings_kept, [](const CallCost& cost) { return cost.time; }))
    if (entry.second.time > 0) costs.push_back(entry.second);
  return costs;
}

}  // namespace

std::vector<Finding> make_findings(const Profile& profile) {
  std::vector<Finding> findings;
  for (std::size_t i = 0; i < std::min(findings_kept, profile.late_code.size()); ++i)
    findings.push_back(late_code_finding(profile, profile.late_code[i]));
  for (const CallCost& cost : call_costs(profile)) findings.push_back(call_finding(profile, cost));
  std::ranges::stable_sort(findings, {}, [](const Finding& finding) { return -finding.time; });
  findings.resize(std::min(findings.size(), findings_kept));
  return findings;
}

}  // namespace weft::tool::profile
