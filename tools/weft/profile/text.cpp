// The profile as it is printed.
#include <fmt/core.h>

#include "base/text.hpp"
#include "weft/profile/report.hpp"
#include "weft/profile/words.hpp"

namespace weft::tool::profile {
namespace {

constexpr std::size_t sites_shown = 12, calls_shown = 6, paths_shown = 8, callers_shown = 3,
                      awaited_shown = 5, ranks_shown = 8;
constexpr std::size_t paragraph_width = 104;

Nanoseconds time_of(const CallStats& stats) { return stats.time; }

class ProfileText {
 public:
  explicit ProfileText(const Profile& profile) : profile_(profile) {
    for (int rank = 0; rank < std::ssize(profile.ranks); ++rank)
      if (profile.ranks[rank].is_recorded()) by_mpi_time_.push_back(rank);
    std::ranges::stable_sort(by_mpi_time_, {}, [&](int rank) { return mpi_time(rank); });
  }

  std::string make() {
    text_ = fmt::format("profile of {} over {}: {} of the time was in MPI",
                        count_words(std::ssize(profile_.ranks), "rank"), time_words(profile_.duration),
                        share_words(profile_.mpi_time, profile_.run_time));
    for (const std::string& sentence : caveats(profile_)) line(sentence);
    add_calls();
    add_callers();
    add_sizes();
    if (profile_.ranks.size() > 1) add_ranks();
    add_findings();
    return std::move(text_);
  }

 private:
  Nanoseconds mpi_time(int rank) const { return profile_.ranks[rank].header.mpi_time; }

  // Names come from the program, so control characters must not reach the terminal.
  void line(std::string words) {
    std::ranges::replace_if(
        words, [](unsigned char c) { return c < ' ' || c == 127; }, '?');
    words.erase(words.find_last_not_of(' ') + 1);
    text_ += "\n  " + words;
  }
  void row(std::string_view name, const auto& count, const auto& time, const auto& part, const auto& longest,
           std::string_view place) {
    line(fmt::format("{:<24} {:>10} {:>10} {:>7} {:>10}  {}", name, count, time, part, longest, place));
  }
  void heading(std::string_view name, std::string_view place = "", std::string_view last_figure = "longest") {
    text_ += '\n';
    row(name, "calls", "time/rank", "of MPI", last_figure, place);
  }
  void stats_row(std::string_view name, const CallStats& stats, const std::string& last_figure,
                 std::string_view place = "") {
    row(name, stats.calls, time_words(stats.time / profile_.recorded_ranks),
        share_words(stats.time, profile_.mpi_time), last_figure, place);
  }

  void add_calls() {
    std::map<std::string, CallStats> by_call;
    std::map<std::pair<std::string, std::string>, CallStats> by_place;
    for (const Site& site : profile_.sites) {
      if (site.stats.calls == 0) continue;
      by_call[site.call].add(site.stats);
      by_place[{site.call, site.at}].add(site.stats);
    }
    heading("call");
    for (const auto& [call, stats] : largest(by_call, calls_shown, time_of))
      stats_row(call, stats, time_words(stats.longest));
    heading("call site", "at");
    for (const auto& [place, stats] : largest(by_place, sites_shown, time_of))
      stats_row(place.first, stats, time_words(stats.longest), place.second);
  }

  void add_callers() {
    std::map<std::size_t, CallStats> by_site;
    for (std::size_t id = 0; id < profile_.sites.size(); ++id)
      if (profile_.sites[id].stats.calls > 0) by_site[id] = profile_.sites[id].stats;
    heading("by caller", "at < called from", "bytes");
    for (const auto& [id, stats] : largest(by_site, paths_shown, time_of)) {
      const Site& site = profile_.sites[id];
      std::string path = site.at;
      for (std::size_t i = 0;
           i < std::min(site.callers.size(), std::max(callers_shown, site.telling_callers)); ++i)
        path += " < " + site.callers[i];
      stats_row(site.call, stats, stats.bytes > 0 ? byte_words(stats.bytes) : "-", path);
    }
  }

  void add_sizes() {
    heading("message size");
    for (std::size_t i = 0; i < profile_.sizes.size(); ++i)
      if (const CallStats& stats = profile_.sizes[i]; stats.calls > 0)
        stats_row(size_class_names[i], stats, time_words(stats.longest));
  }

  void add_ranks() {
    std::map<int, Nanoseconds> waited_for;
    for (const int rank : by_mpi_time_)
      if (profile_.ranks[rank].waited_for > 0) waited_for[rank] = profile_.ranks[rank].waited_for;
    text_ += '\n';
    line(fmt::format("{:<24} {:>21}", "waited for", "by all ranks together"));
    for (const auto& [rank, time] : largest(waited_for, awaited_shown))
      line(fmt::format("{:<24} {:>21}", fmt::format("rank {}", rank), time_words(time)));

    std::vector<int> shown = by_mpi_time_;
    const bool is_cut = shown.size() > ranks_shown;
    if (is_cut) shown.erase(shown.begin() + ranks_shown / 2, shown.end() - ranks_shown / 2);
    if (!is_cut) std::ranges::sort(shown);
    const auto rank_row = [&](const auto&... cells) {
      line(fmt::format("{:<8} {:>10} {:>10} {:>10} {:>10} {:>10} {:>10}  {}", cells...));
    };
    text_ += '\n';
    rank_row("rank", "computing", "in MPI", "waiting", "waited for", "sent", "received", "host");
    for (const int& number : shown) {
      if (is_cut && &number == &shown[ranks_shown / 2]) line("...");
      const Rank& rank = profile_.ranks[number];
      rank_row(number, time_words(rank.run_time() - mpi_time(number)), time_words(mpi_time(number)),
               time_words(rank.waiting), time_words(rank.waited_for), byte_words(rank.bytes_sent),
               byte_words(rank.bytes_received), text_in(rank.header.host));
    }
    text_ += '\n';
    const int least = by_mpi_time_.front(), most = by_mpi_time_.back();
    line(fmt::format("Rank {} spent the least time in MPI ({}), and rank {} the most ({}).", least,
                     time_words(mpi_time(least)), most, time_words(mpi_time(most))));
  }

  void add_findings() {
    int number = 0;
    for (const Finding& finding : profile_.findings) {
      if (finding.time < profile_.run_time / 100) break;
      text_ += '\n';
      line(fmt::format("{}. {}: {} of the time", ++number, finding.title,
                       share_words(finding.time, profile_.run_time)));
      add_paragraph(finding.detail);
      add_paragraph(finding.advice);
    }
  }

  void add_paragraph(const std::string& words) {
    std::string filled = "  ";
    for (const std::string_view word : split(words, ' ')) {
      // A function's name stays on the line of its file.
      if (filled.size() > 2 && filled.size() + word.size() >= paragraph_width && !word.starts_with('('))
        line(std::exchange(filled, "  "));
      (filled += ' ') += word;
    }
    line(filled);
  }

  const Profile& profile_;
  std::vector<int> by_mpi_time_;  // the recorded ranks
  std::string text_;
};

}  // namespace

std::string profile_text(const Profile& profile) { return ProfileText(profile).make(); }

}  // namespace weft::tool::profile
