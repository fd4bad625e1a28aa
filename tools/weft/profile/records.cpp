// Reads the ranks' records, gives their sites source lines and common ids, and adds up the totals.
#include <cstring>
#include <set>
#include <unordered_map>

#include "base/error.hpp"
#include "watch/status/call_sites.hpp"
#include "weft/profile/profile.hpp"
#include "weft/profile/words.hpp"
#include "weft/stack_frames.hpp"

namespace weft::tool::profile {
namespace {

using watch::RankRecord;
using watch::RecordHeader;

constexpr int most_recorded_ranks = 1 << 24;
constexpr Nanoseconds longest_run = Nanoseconds{1} << 61;

bool is_within(Size value, Size least, Size most) { return value >= least && value <= most; }

// A rank's record lies in its address space, so a wild pointer may have changed any of it.
bool is_plausible(const RecordHeader& header) {
  const watch::SampleGrid& grid = header.grid;
  const auto fits = [](Size count, auto RankRecord::*member) {
    return is_within(
        count, 0, std::tuple_size_v<std::remove_reference_t<decltype(std::declval<RankRecord>().*member)>>);
  };
  return header.layout == RecordHeader::this_layout && is_within(header.job_size, 1, most_recorded_ranks) &&
         is_within(header.rank, 0, header.job_size - 1) && fits(header.site_count, &RankRecord::sites) &&
         fits(header.text_size, &RankRecord::text) && fits(header.peer_count, &RankRecord::peers) &&
         fits(grid.capacity, &RankRecord::samples) && grid.capacity >= 2 && grid.capacity % 2 == 0 &&
         is_within(grid.count, 0, grid.capacity) && is_within(grid.shift, 0, 56) &&
         is_within(header.event_capacity, 0, INT32_MAX) &&
         is_within(header.event_count, 0, header.event_capacity) &&
         is_within(header.start, -longest_run, longest_run) &&
         is_within(header.end, header.start, longest_run) &&
         is_within(header.since, header.start, longest_run);
}

template <class Item>
std::vector<Item> read_items(std::FILE* input, Size count) {
  std::vector<Item> items(count);
  if (count > 0 && std::fread(items.data(), sizeof(Item), count, input) != items.size())
    fail(ErrorClass::other, "the records of the profile are cut short");
  return items;
}

// The frames from there on are those of the C library's start-up, or of the simulator's.
bool is_outside_program(const std::string& frame) {
  return watch::file_name(frame).starts_with("libc.so") || is_in_mpi_library(frame);
}

class RecordReader {
 public:
  explicit RecordReader(Profile& profile) : profile_(profile) {}

  void read(const RecordHeader& header, std::FILE* input) {
    if (!is_plausible(header) || (!profile_.ranks.empty() && header.job_size != std::ssize(profile_.ranks)))
      fail(ErrorClass::other, "a record of the profile is damaged, or is from another version of Weft");
    profile_.ranks.resize(header.job_size);
    Rank& rank = profile_.ranks[header.rank] = {header};
    const auto stats = read_items<CallStats>(input, header.site_count);
    const auto groups = read_items<std::uint64_t>(input, header.site_count);
    const auto text = read_items<char>(input, header.text_size);
    const auto peers = read_items<watch::Traffic>(input, header.peer_count);
    rank.samples = read_items<Sample>(input, header.grid.count);
    rank.events = read_items<watch::TraceEvent>(input, header.event_count);

    std::vector<SiteId> ids;
    const std::string_view ending("\0\0", 2);
    for (std::string_view rest(text.data(), text.size()); ids.size() < stats.size();) {
      const std::size_t length = std::min(rest.find(ending), rest.size());
      ids.push_back(site_for(std::string(rest.substr(0, length))));
      rest.remove_prefix(std::min(length + ending.size(), rest.size()));
      if (const std::uint64_t group = groups[ids.size() - 1]; group > 1) rank.groups[ids.back()] = group;
      if (const CallStats& own = stats[ids.size() - 1]; ids.back() != no_site && own.calls + own.bytes > 0)
        rank.sites[ids.back()].add(own);
    }
    const auto translate = [&](SiteId& site) { site = site < ids.size() ? ids[site] : no_site; };
    const auto translate_sample = [&](Sample& sample) {
      translate(sample.site);
      translate(sample.previous);
      if (sample.activity > Sample::waiting ||
          (sample.activity > Sample::computing && sample.site == no_site))
        sample.activity = Sample::absent;
    };
    std::ranges::for_each(rank.samples, translate_sample);
    translate_sample(rank.header.state);
    for (watch::TraceEvent& event : rank.events) translate(event.site);

    for (const watch::Traffic& peer : peers) {
      const int other = is_within(peer.rank, 0, header.job_size - 1) ? peer.rank : no_rank;
      profile_.traffic.push_back({peer.is_fetched ? other : header.rank,
                                  peer.is_fetched ? header.rank : other, peer.messages, peer.bytes});
    }
  }

 private:
  // `text` is the call's name and its return addresses, with null bytes between. Copies that the compiler has
  // made of one line become one site.
  SiteId site_for(const std::string& text) {
    const auto [known, is_new] = by_addresses_.try_emplace(text);
    if (!is_new) return known->second;
    std::vector<std::string> words{text.c_str()};
    for (std::size_t at = words[0].size() + 1; at < text.size(); at += std::strlen(&text[at]) + 1) {
      if (words.size() > 1 && is_outside_program(&text[at])) break;
      const auto [lines, is_unresolved] = lines_.try_emplace(&text[at]);
      if (is_unresolved) lines->second = lines_at(lines->first);
      words.insert(words.end(), lines->second.begin(), lines->second.end());
    }
    words.resize(std::max<std::size_t>(words.size(), 2));
    const auto [site, is_first] =
        by_lines_.try_emplace(words, std::min<Size>(std::ssize(profile_.sites), no_site));
    if (is_first && site->second != no_site)
      profile_.sites.push_back({words[0], words[1], {words.begin() + 2, words.end()}});
    return known->second = site->second;
  }

  Profile& profile_;
  std::unordered_map<std::string, SiteId> by_addresses_;
  std::unordered_map<std::string, std::vector<std::string>> lines_;
  std::map<std::vector<std::string>, SiteId> by_lines_;
};

// For a rank that was ended in the middle of a call.
void close_open_call(Profile& profile, Rank& rank) {
  RecordHeader& header = rank.header;
  if (header.has_ended || header.state.activity <= Sample::computing) return;
  const Nanoseconds time = std::max<Nanoseconds>(header.end - header.since, 0);
  rank.sites[header.state.site].add({1, time, time, 0});
  header.mpi_time += time;
  ++profile.sites[header.state.site].unfinished;
}

// Brings the rank's samples up to the end of the job. The grids of all ranks are then the same.
void complete_samples(Rank& rank, Nanoseconds duration) {
  watch::SampleGrid& grid = rank.header.grid;
  grid.count = std::min(grid.count, grid.capacity - 1);
  rank.samples.resize(grid.capacity);
  grid.fill(rank.samples.data(), rank.header.end, rank.header.state);
  grid.fill(rank.samples.data(), duration, {});
}

void add_totals(Profile& profile, Rank& rank) {
  const RecordHeader& header = rank.header;
  if (profile.recorded_ranks++ == 0) profile.job = header;
  profile.is_oversubscribed |= header.is_oversubscribed && !header.is_simulated;
  profile.clock_error = std::max(profile.clock_error, header.clock_error);
  profile.run_time += rank.run_time();
  profile.mpi_time += header.mpi_time;
  for (std::size_t i = 0; i < profile.sizes.size(); ++i) profile.sizes[i].add(header.sizes[i]);
  for (const auto& [id, stats] : rank.sites) {
    profile.sites[id].stats.add(stats);
    ++profile.sites[id].ranks;
    rank.calls += stats.calls;
  }
}

void merge_traffic(Profile& profile) {
  const auto ends_of = [](const Transfers& transfers) { return std::pair(transfers.from, transfers.to); };
  std::ranges::sort(profile.traffic, {}, ends_of);
  std::vector<Transfers> merged;
  for (const Transfers& transfers : profile.traffic) {
    if (merged.empty() || ends_of(merged.back()) != ends_of(transfers))
      merged.push_back({transfers.from, transfers.to, 0, 0});
    merged.back().messages += transfers.messages;
    merged.back().bytes += transfers.bytes;
    if (transfers.from != no_rank) profile.ranks[transfers.from].bytes_sent += transfers.bytes;
    if (transfers.to != no_rank) profile.ranks[transfers.to].bytes_received += transfers.bytes;
  }
  profile.traffic = std::move(merged);
}

// In sorted order, the site that has the most callers in common with a site is next to it.
void count_telling_callers(std::vector<Site>& sites) {
  std::vector<Site*> sorted;
  for (Site& site : sites) sorted.push_back(&site);
  std::ranges::sort(sorted, {},
                    [](const Site* site) { return std::tie(site->call, site->at, site->callers); });
  for (std::size_t i = 1; i < sorted.size(); ++i) {
    Site &a = *sorted[i - 1], &b = *sorted[i];
    if (a.call != b.call || a.at != b.at) continue;
    const std::size_t common = std::ranges::mismatch(a.callers, b.callers).in1 - a.callers.begin();
    for (Site* site : {&a, &b})
      site->telling_callers = std::max(site->telling_callers, std::min(common + 1, site->callers.size()));
  }
}

}  // namespace

std::optional<Profile> read_profile(std::FILE* input) {
  Profile profile;
  RecordReader reader(profile);
  for (int next = 0; (next = std::getc(input)) != EOF;) {
    std::ungetc(next, input);
    reader.read(read_items<RecordHeader>(input, 1).front(), input);
  }
  if (profile.ranks.empty()) return std::nullopt;

  std::set<std::string> hosts;
  for (const Rank& rank : profile.ranks) {
    profile.duration = std::max(profile.duration, rank.header.end);
    profile.is_complete &= rank.header.has_ended;
  }
  profile.sample_count = INT64_MAX;
  for (Rank& rank : profile.ranks) {
    if (!rank.is_recorded()) continue;
    hosts.insert(text_in(rank.header.host));
    close_open_call(profile, rank);
    complete_samples(rank, profile.duration);
    add_totals(profile, rank);
    profile.sample_count = std::min(profile.sample_count, rank.header.grid.count);
  }
  profile.hosts = static_cast<int>(hosts.size());
  profile.sample_period = Nanoseconds{1} << profile.job.grid.shift;
  merge_traffic(profile);
  count_telling_callers(profile.sites);
  return profile;
}

}  // namespace weft::tool::profile
