// `weft status`, and `weft lines`, which the library and mpiexec run for the source lines in their reports.
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <iostream>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "weft/job_status.hpp"
#include "weft/source_lines.hpp"
#include "weft/subcommand.hpp"

namespace weft::tool {
namespace {

using watch::Row;

struct StatusOptions {
  std::string job;
  std::vector<std::string> hosts;
  bool watches = false, as_json = false, is_raw = false;
};

watch::SourceLines lines_of(const watch::ReportTable& table) {
  watch::SourceLines lines = table.sites();
  for (auto& [site, words] : lines) words = source_line(site);
  return lines;
}

std::string status_as_text(const JobStatus& job) {
  const watch::RankSet slow = job.holding_up();
  std::string text = fmt::format(
      "job {}: {}, {} rank{}\n{}\n", job.id, job.program.empty() ? "starting" : watch::printable(job.program),
      job.size, job.size == 1 ? "" : "s", job.table.format_rows(lines_of(job.table), slow, true));
  if (!slow.empty())
    text += fmt::format("\n  R{} {} holding the others up.\n", slow.words().substr(1),
                        slow.count() == 1 ? "is" : "are");
  return text;
}

nlohmann::ordered_json ranges_as_json(const watch::RankSet& ranks) {
  auto ranges = nlohmann::ordered_json::array();
  for (const auto range : ranks.ranges()) ranges.push_back({range.first, range.last});
  return ranges;
}

nlohmann::ordered_json status_as_json(const JobStatus& job) {
  constexpr const char* states[] = {"waiting", "polling", "running", "unseen", "stopped", "finished"};
  const watch::SourceLines lines = lines_of(job.table);
  auto groups = nlohmann::ordered_json::array();
  for (const Row& row : job.table.rows) {
    if (row.kind >= Row::Kind::hint) continue;
    auto& group = groups.emplace_back();
    group["ranks"] = ranges_as_json(row.ranks);
    group["count"] = row.ranks.count();
    group["state"] = states[static_cast<int>(row.kind)];
    group["activity"] = job.table.activity(row);
    group["site"] = lines.at(row.site);
    group["seconds"] = static_cast<double>(std::max<Size>(row.time.most, 0)) / os::second;
    group["waits_for"] = ranges_as_json(row.awaited);
  }
  return {{"id", job.id},
          {"program", job.program},
          {"size", job.size},
          {"groups", groups},
          {"holding_up", ranges_as_json(job.holding_up())}};
}

void print_status(const std::vector<JobStatus>& jobs, bool as_json) {
  auto all = nlohmann::ordered_json::array();
  for (const JobStatus& job : jobs) {
    if (as_json)
      all.push_back(status_as_json(job));
    else
      std::cout << (&job == jobs.data() ? "" : "\n") << status_as_text(job);
  }
  if (as_json)
    std::cout << nlohmann::ordered_json{{"jobs", all}}.dump(-1, ' ', false,
                                                            nlohmann::ordered_json::error_handler_t::replace)
              << '\n';
  std::cout.flush();
}

int run_status(const StatusOptions& options) {
  if (options.is_raw) return std::cout << raw_status(options.job) << std::flush ? 0 : 1;
  std::vector<JobStatus> jobs = look_at_jobs(options.job, options.hosts);
  if (jobs.empty() && options.as_json) print_status(jobs, true);
  if (jobs.empty())
    fail(ErrorClass::other,
         "you have no running job{} here. Ask on the host of its mpiexec or of a rank, or give --hosts",
         options.job.empty() ? "" : " '" + options.job + "'");
  for (; !jobs.empty() && std::cout; jobs = look_at_jobs(options.job, options.hosts)) {
    const bool redraws = options.watches && !options.as_json;
    if (redraws) std::cout << (::isatty(STDOUT_FILENO) ? "\033[H\033[2J" : "\n");
    print_status(jobs, options.as_json);
    if (!options.watches) break;
    ::sleep(1);
  }
  return 0;
}

Subcommand::Action define_status(CLI::App& command) {
  const auto options = std::make_shared<StatusOptions>();
  command.add_option("job", options->job,
                     "Its id, the process id of its mpiexec or of a rank, or its Slurm job (default: all)");
  command.add_flag("--watch", options->watches, "Show it again every second, until it ends");
  command.add_flag("--json", options->as_json, "Print JSON, one line each time");
  command
      .add_option("--hosts", options->hosts,
                  "Ask these hosts over ssh, for a job that another launcher started")
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_flag("--raw", options->is_raw)->group("");
  return [options] { return run_status(*options); };
}

Subcommand::Action define_lines(CLI::App& command) {
  const auto sites = std::make_shared<std::vector<std::string>>();
  command.group("")->add_option("sites", *sites, "PATH+0xOFFSET");
  return [sites] {
    for (const std::string& site : *sites) std::cout << watch::printable(source_line(site)) << std::endl;
    return 0;
  };
}

const Subcommand status_subcommand("status", "Show where the ranks of a running job are", define_status);
const Subcommand lines_subcommand("lines", "Turn return addresses into source lines", define_lines);

}  // namespace
}  // namespace weft::tool
