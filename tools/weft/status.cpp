// `weft status`, and `weft lines`, which the library and mpiexec run for the source lines in their reports.
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <iostream>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "launcher/words.hpp"
#include "weft/job_status.hpp"
#include "weft/row_format.hpp"
#include "weft/stack_frames.hpp"
#include "weft/stack_table.hpp"
#include "weft/subcommand.hpp"

namespace weft::tool {
namespace {

using watch::Row;

constexpr std::size_t most_stack_lines = 100;

struct StatusOptions {
  std::string job;
  std::vector<std::string> hosts;
  bool watches = false, as_json = false, is_raw = false, with_stacks = false;
};

std::string status_as_text(const JobStatus& job, bool with_stacks) {
  const watch::RankSet slow = job.holding_up();
  std::string text = fmt::format(
      "job {}: {}, {}\n{}{}\n", job.id, job.program.empty() ? "starting" : watch::printable(job.program),
      count_words(job.size, "rank"), format_rows(with_users_lines(job.table), slow, true),
      with_stacks ? stacks_as_text(job.table, most_stack_lines) : "");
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

nlohmann::ordered_json stacks_as_json(const watch::ReportTable& table) {
  std::map<std::vector<std::string>, watch::RankSet> ranks_by_frames;
  for (const Row& row : table.rows)
    if (const Frames& frames = frames_of(row.stack); !frames.empty())
      ranks_by_frames[shortened(frames, SIZE_MAX)].add(row.ranks);
  auto stacks = nlohmann::ordered_json::array();
  for (const auto& [frames, ranks] : ranks_by_frames)
    stacks.push_back({{"ranks", ranges_as_json(ranks)}, {"count", ranks.count()}, {"frames", frames}});
  return stacks;
}

nlohmann::ordered_json status_as_json(const JobStatus& job, bool with_stacks) {
  constexpr const char* states[] = {"waiting", "polling", "running", "unseen", "stopped", "finished", "dead"};
  const watch::ReportTable table = with_users_lines(job.table);
  auto groups = nlohmann::ordered_json::array();
  for (const Row& row : table.rows) {
    if (row.kind >= Row::Kind::hint) continue;
    auto& group = groups.emplace_back();
    group["ranks"] = ranges_as_json(row.ranks);
    group["count"] = row.ranks.count();
    group["state"] = states[static_cast<int>(row.kind)];
    group["activity"] = activity_of(table, row);
    group["site"] = row.site;
    group["seconds"] = static_cast<double>(std::max<Size>(row.time.most, 0)) / os::second;
    group["waits_for"] = ranges_as_json(row.awaited);
  }
  nlohmann::ordered_json status{{"id", job.id},
                                {"program", job.program},
                                {"size", job.size},
                                {"groups", groups},
                                {"holding_up", ranges_as_json(job.holding_up())}};
  if (with_stacks) status["stacks"] = stacks_as_json(job.table);
  return status;
}

void print_status(const std::vector<JobStatus>& jobs, const StatusOptions& options) {
  auto all = nlohmann::ordered_json::array();
  for (const JobStatus& job : jobs) {
    if (options.as_json)
      all.push_back(status_as_json(job, options.with_stacks));
    else
      std::cout << (&job == jobs.data() ? "" : "\n") << status_as_text(job, options.with_stacks);
  }
  if (options.as_json)
    std::cout << nlohmann::ordered_json{{"jobs", all}}.dump(-1, ' ', false,
                                                            nlohmann::ordered_json::error_handler_t::replace)
              << '\n';
  std::cout.flush();
}

int run_status(const StatusOptions& options) {
  if (options.is_raw) return std::cout << raw_status(options.job, options.with_stacks) << std::flush ? 0 : 1;
  const auto look = [&] { return look_at_jobs(options.job, options.hosts, options.with_stacks); };
  std::vector<JobStatus> jobs = look();
  if (jobs.empty() && options.as_json) print_status(jobs, options);
  if (jobs.empty())
    fail(ErrorClass::other,
         "you have no running job{} here. Ask on the host of its mpiexec or of a rank, or give --hosts",
         options.job.empty() ? "" : " '" + options.job + "'");
  for (; !jobs.empty() && std::cout; jobs = look()) {
    const bool redraws = options.watches && !options.as_json;
    if (redraws) std::cout << (::isatty(STDOUT_FILENO) ? "\033[H\033[2J" : "\n");
    print_status(jobs, options);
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
  command.add_flag("--stacks", options->with_stacks,
                   "Add the merged call stacks, also of the ranks that compute");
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
    for (const std::string& site : *sites) std::cout << lines_at(site).front() << std::endl;
    return 0;
  };
}

const Subcommand status_subcommand("status", "Show where the ranks of a running job are", define_status);
const Subcommand lines_subcommand("lines", "Turn return addresses into source lines", define_lines);

}  // namespace
}  // namespace weft::tool
