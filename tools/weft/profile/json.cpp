// The profile as JSON: for scripts, and as the data inside the page. docs/profile.md describes the format.
#include <nlohmann/json.hpp>

#include "base/function_ref.hpp"
#include "weft/profile/report.hpp"
#include "weft/profile/timeline.hpp"
#include "weft/profile/words.hpp"

namespace weft::tool::profile {

// page.html with its style and script, which the build makes.
extern const std::string_view page_template;

namespace {

using Json = nlohmann::ordered_json;

constexpr int format_version = 1;
constexpr std::size_t late_code_in_page = 50;
constexpr int traffic_cells_in_page = 256;

std::string dump(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }
double seconds(Nanoseconds time) { return fraction(time, os::second); }
Json site_or_null(SiteId site) { return site == no_site ? Json() : Json(site); }
Json rank_or_null(int rank) { return rank == no_rank ? Json() : Json(rank); }

// Writes an object member by member, and its arrays element by element, so that it is never all in memory.
class ObjectWriter {
 public:
  explicit ObjectWriter(std::FILE* file) : file_(file) {}

  void add(const char* name, const Json& value) {
    begin(name);
    write(value);
  }
  // Leaves out the elements that are null.
  void add_array(const char* name, std::size_t count, FunctionRef<Json(std::size_t)> element) {
    begin(name);
    put(file_, "[");
    const char* separator = "\n  ";
    for (std::size_t i = 0; i < count; ++i) {
      const Json value = element(i);
      if (value.is_null()) continue;
      put(file_, std::exchange(separator, ",\n  "));
      write(value);
    }
    put(file_, "]");
  }
  void end() { put(file_, "}\n"); }

 private:
  void begin(const char* name) { std::fprintf(file_, "%s\"%s\":", std::exchange(separator_, ",\n "), name); }

  // With "<" escaped, no name can end the script element that holds the JSON in the page.
  void write(const Json& value) {
    const std::string text = dump(value);
    for (std::size_t at = 0, next = 0; next != std::string::npos; at = next + 1) {
      next = text.find('<', at);
      put(file_, std::string_view(text).substr(at, next - at));
      if (next != std::string::npos) put(file_, "\\u003c");
    }
  }

  std::FILE* file_;
  const char* separator_ = "{";
};

Json finding_json(const Profile& profile, const Finding& finding) {
  return {{"kind", finding.kind},
          {"title", finding.title},
          {"detail", finding.detail},
          {"advice", finding.advice},
          {"seconds", seconds(finding.time)},
          {"share", fraction(finding.time, profile.run_time)},
          {"site", finding.site},
          {"ranks", finding.ranks}};
}

Json site_json(const Site& site, std::size_t id) {
  return {{"id", id},
          {"call", site.call},
          {"at", site.at},
          {"callers", site.callers},
          {"calls", site.stats.calls},
          {"bytes", site.stats.bytes},
          {"seconds", seconds(site.stats.time)},
          {"waiting_seconds", seconds(site.waiting)},
          {"longest_seconds", seconds(site.stats.longest)},
          {"ranks", site.ranks},
          {"unfinished", site.unfinished}};
}

Json late_code_json(const Profile& profile, const LateCode& code, std::size_t most_ranks) {
  Json ranks = Json::array(), sites = Json::array();
  for (const auto& [rank, time] : largest(code.late_ranks, most_ranks))
    ranks.push_back({{"rank", rank}, {"seconds", seconds(time)}});
  for (const auto& [site, time] : largest(code.waiting_sites, SIZE_MAX))
    sites.push_back({{"site", site}, {"seconds", seconds(time)}});
  const std::vector<int> chief = code.chief_ranks();
  return {{"code", code_words(profile, code.place)},
          {"in_mpi", code.place.is_in_mpi},
          {"after", site_or_null(code.place.after)},
          {"before", site_or_null(code.place.before)},
          {"seconds", seconds(code.time)},
          {"mostly", rank_words(chief) + ": " + share_words(code.time_charged_to(chief), code.time)},
          {"ranks", std::move(ranks)},
          {"waited_in", std::move(sites)}};
}

Json rank_json(const Rank& rank, bool with_sites) {
  if (!rank.is_recorded()) return {};
  Json figures{{"rank", rank.header.rank},
               {"host", text_in(rank.header.host)},
               {"seconds", seconds(rank.run_time())},
               {"mpi_seconds", seconds(rank.header.mpi_time)},
               {"waiting_seconds", seconds(rank.waiting)},
               {"waited_for_seconds", seconds(rank.waited_for)},
               {"calls", rank.calls},
               {"bytes_sent", rank.bytes_sent},
               {"bytes_received", rank.bytes_received}};
  if (!with_sites) return figures;
  Json sites = Json::array();
  for (const auto& [site, stats] : rank.sites)
    sites.push_back(
        {{"site", site}, {"calls", stats.calls}, {"bytes", stats.bytes}, {"seconds", seconds(stats.time)}});
  figures["sites"] = std::move(sites);
  return figures;
}

// What the file and the page have in common.
void add_profile(ObjectWriter& out, const Profile& profile, bool is_for_page) {
  out.add("format", "weft-profile");
  out.add("version", format_version);
  out.add("program", text_in(profile.job.program));
  out.add("size", profile.ranks.size());
  out.add("hosts", profile.hosts);
  out.add("complete", profile.is_complete);
  out.add("simulated", profile.job.is_simulated);
  out.add("notes", caveats(profile));
  out.add("seconds", seconds(profile.duration));
  out.add("rank_seconds", seconds(profile.run_time));
  out.add("mpi_seconds", seconds(profile.mpi_time));
  out.add("waiting_seconds", seconds(profile.waiting));
  out.add("sample_seconds", seconds(profile.sample_period));
  out.add("clock_error_seconds", seconds(profile.clock_error));
  out.add_array("findings", profile.findings.size(),
                [&](std::size_t i) { return finding_json(profile, profile.findings[i]); });
  out.add_array("sites", profile.sites.size(), [&](std::size_t i) { return site_json(profile.sites[i], i); });
  out.add_array("late", std::min(profile.late_code.size(), is_for_page ? late_code_in_page : SIZE_MAX),
                [&](std::size_t i) {
                  return late_code_json(profile, profile.late_code[i], is_for_page ? 0 : SIZE_MAX);
                });
  out.add_array("ranks", profile.ranks.size(),
                [&](std::size_t i) { return rank_json(profile.ranks[i], !is_for_page); });
  out.add_array("message_sizes", profile.sizes.size(), [&](std::size_t i) {
    const CallStats& stats = profile.sizes[i];
    return Json{{"size", size_class_names[i]}, {"calls", stats.calls}, {"seconds", seconds(stats.time)}};
  });
}

// A cell of the page's matrix stands for `step` senders and as many receivers.
void add_traffic_cells(ObjectWriter& out, const Profile& profile) {
  const int step = static_cast<int>(divide_up(std::ssize(profile.ranks), traffic_cells_in_page));
  std::map<std::pair<int, int>, std::array<Size, 2>> cells;
  for (const Transfers& transfers : profile.traffic) {
    if (transfers.from == no_rank || transfers.to == no_rank) continue;
    std::array<Size, 2>& cell = cells[{transfers.from / step, transfers.to / step}];
    cell = {cell[0] + transfers.messages, cell[1] + transfers.bytes};
  }
  Json listed = Json::array();
  for (const auto& [place, cell] : cells) listed.push_back({place.first, place.second, cell[0], cell[1]});
  out.add("traffic_step", step);
  out.add("traffic_cells", listed);
}

void add_timeline(ObjectWriter& out, const Profile& profile) {
  const Timeline timeline = make_timeline(profile);
  out.add("timeline_columns", timeline.columns);
  out.add("timeline_column_seconds", seconds(timeline.column_time));
  out.add("timeline_ranks", timeline.ranks);
  Json states = Json::array();
  for (const Timeline::State& state : timeline.states)
    states.push_back(
        {state.phase, site_or_null(state.site), site_or_null(state.previous), rank_or_null(state.late)});
  out.add("timeline_states", states);
  out.add_array("timeline_rows", timeline.rows.size(), [&](std::size_t i) { return Json(timeline.rows[i]); });
}

}  // namespace

std::string json_string(const std::string& text) { return dump(text); }

void write_json(const Profile& profile, std::FILE* file) {
  ObjectWriter out(file);
  add_profile(out, profile, false);
  out.add_array("traffic", profile.traffic.size(), [&](std::size_t i) {
    const Transfers& transfers = profile.traffic[i];
    return Json{{"from", rank_or_null(transfers.from)},
                {"to", rank_or_null(transfers.to)},
                {"messages", transfers.messages},
                {"bytes", transfers.bytes}};
  });
  out.end();
}

void write_page(const Profile& profile, std::FILE* file) {
  constexpr std::string_view placeholder = "PROFILE_DATA";
  const std::size_t place = page_template.find(placeholder);
  put(file, page_template.substr(0, place));
  ObjectWriter out(file);
  add_profile(out, profile, true);
  add_traffic_cells(out, profile);
  add_timeline(out, profile);
  out.end();
  put(file, page_template.substr(place + placeholder.size()));
}

}  // namespace weft::tool::profile
