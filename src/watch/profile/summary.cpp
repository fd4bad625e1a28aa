#include "watch/profile/summary.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "p2p/team.hpp"
#include "watch/report/messages.hpp"

namespace weft::watch {
namespace {

constexpr std::size_t most_awaited_kept = 256;
constexpr std::size_t calls_shown = 12;
constexpr std::size_t awaited_shown = 5;

// The entries of a map with the most time.
template <class Map, class Time>
auto largest(const Map& map, std::size_t count, const Time& time_of) {
  std::vector<std::pair<typename Map::key_type, typename Map::mapped_type>> entries(map.begin(), map.end());
  std::ranges::stable_sort(entries, {}, [&](const auto& entry) { return -time_of(entry.second); });
  entries.resize(std::min(entries.size(), count));
  return entries;
}

std::string time_words(os::Nanoseconds time) {
  const auto value = static_cast<double>(time);
  if (time < os::millisecond) return fmt::format("{:.1f} us", value / os::microsecond);
  return time < os::second ? fmt::format("{:.1f} ms", value / os::millisecond)
                           : fmt::format("{:.2f} s", value / os::second);
}

std::string share(os::Nanoseconds part, os::Nanoseconds whole) {
  return fmt::format("{:.0f}%",
                     100 * static_cast<double>(part) / static_cast<double>(std::max<Size>(whole, 1)));
}

}  // namespace

int ProfileSummary::size_class(Size bytes) {
  int found = 0;
  for (Size limit = 64; bytes > limit && found < size_classes - 1; limit *= 16) ++found;
  return found;
}

void ProfileSummary::add(const ProfileSummary& other) {
  const Totals &a = totals, &b = other.totals;
  totals = {a.ranks + b.ranks,          std::max(a.longest_run, b.longest_run),
            a.run_time + b.run_time,    a.mpi_time + b.mpi_time,
            std::min(a.least, b.least), std::max(a.most, b.most)};
  for (const auto& [call_site, stats] : other.calls) calls[call_site].add(stats);
  for (int i = 0; i < size_classes; ++i) sizes[i].add(other.sizes[i]);
  for (const auto& [rank, time] : other.awaited) awaited[rank] += time;
}

void ProfileSummary::put(PackBuffer& packed) const {
  packed.put(totals).put(sizes).put(calls.size());
  for (const auto& [call_site, stats] : calls)
    packed.put_text(call_site.first).put_text(call_site.second).put(stats);
  for (const auto& [rank, time] : largest(awaited, most_awaited_kept, std::identity()))
    packed.put(rank).put(time);
}

ProfileSummary ProfileSummary::take(PackBuffer& packed) {
  ProfileSummary summary{packed.take<Totals>(), {}, packed.take<decltype(sizes)>()};
  for (auto left = packed.take<std::size_t>(); left > 0; --left) {
    const std::pair call_site{packed.take_text(), packed.take_text()};
    summary.calls[call_site] = packed.take<CallStats>();
  }
  while (!packed.empty()) {
    const int rank = packed.take<int>();
    summary.awaited[rank] = packed.take<os::Nanoseconds>();
  }
  return summary;
}

std::string ProfileSummary::words() const {
  std::string text = fmt::format("profile of {} rank{} over {}: {} of the time was in MPI", totals.ranks,
                                 totals.ranks == 1 ? "" : "s", time_words(totals.longest_run),
                                 share(totals.mpi_time, totals.run_time));
  const auto add_line = [&](std::string_view name, const auto& count, const auto& time, const auto& part,
                            const auto& longest, std::string_view call_site) {
    text += fmt::format("\n  {}", trim(fmt::format("{:<24} {:>10} {:>10} {:>7} {:>10}  {}", name, count, time,
                                                   part, longest, call_site)));
  };
  const auto add_heading = [&](std::string_view name, std::string_view call_site) {
    text += '\n';
    add_line(name, "calls", "time/rank", "of MPI", "longest", call_site);
  };
  const auto add_stats = [&](std::string_view name, const CallStats& stats, std::string_view call_site) {
    add_line(name, stats.calls, time_words(stats.time / totals.ranks), share(stats.time, totals.mpi_time),
             time_words(stats.longest), call_site);
  };
  const auto time_of = [](const CallStats& stats) { return stats.time; };

  std::map<std::string, CallStats> by_name;
  for (const auto& [call_site, stats] : calls) by_name[call_site.first].add(stats);
  add_heading("call", "");
  for (const auto& [name, stats] : largest(by_name, calls_shown / 2, time_of)) add_stats(name, stats, "");

  const auto costliest = largest(calls, calls_shown, time_of);
  SourceLines lines;
  for (const auto& [call_site, stats] : costliest) lines[call_site.second];
  resolve_source_lines(lines, weft_tool());
  add_heading("call site", "at");
  for (const auto& [call_site, stats] : costliest) add_stats(call_site.first, stats, lines[call_site.second]);

  constexpr std::array<const char*, size_classes> size_names{"up to 64 B",    "up to 1 KiB", "up to 16 KiB",
                                                             "up to 256 KiB", "up to 4 MiB", "over 4 MiB"};
  add_heading("message size", "");
  for (int i = 0; i < size_classes; ++i)
    if (sizes[i].calls > 0) add_stats(size_names[i], sizes[i], "");

  if (totals.ranks == 1) return text;
  text += fmt::format("\n\n  {:<24} {:>21}", "waited for", "by all ranks together");
  for (const auto& [rank, time] : largest(awaited, awaited_shown, std::identity()))
    text += fmt::format("\n  {:<24} {:>21}", rank == any_source ? "any rank" : fmt::format("rank {}", rank),
                        time_words(time));
  return text + fmt::format("\n\n  Rank {} spent the least time in MPI ({}), and rank {} the most ({}).",
                            totals.least.rank, time_words(totals.least.time), totals.most.rank,
                            time_words(totals.most.time));
}

}  // namespace weft::watch
