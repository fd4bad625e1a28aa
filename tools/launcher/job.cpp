#include "launcher/job.hpp"

#include <algorithm>
#include <climits>
#include <cmath>

#include "base/error.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "bootstrap/launchers.hpp"
#include "launcher/children.hpp"
#include "launcher/mapping.hpp"
#include "launcher/network_check.hpp"
#include "launcher/peer_settings.hpp"
#include "launcher/preload.hpp"
#include "launcher/scheduler_launch.hpp"
#include "launcher/text_files.hpp"
#include "node/policy.hpp"

namespace weft::launcher {
namespace {

// A rank cannot do without PATH and Weft's settings, so those are withheld only by name.
bool is_inherited(const Inheritance& inheritance, std::string_view entry) {
  const auto lists = [&](const std::vector<std::string>& names) {
    return std::any_of(names.begin(), names.end(),
                       [&](const std::string& name) { return matches_name(name, name_in(entry)); });
  };
  if (lists(inheritance.except)) return false;
  return !inheritance.only || entry.starts_with("WEFT_") || entry.starts_with("PATH=") ||
         lists(*inheritance.only);
}

Environment passed_on(const Options& options, const Environment& own) {
  std::vector<std::string> entries = own.entries();
  std::erase_if(entries, [&](const std::string& entry) { return !is_inherited(options.inheritance, entry); });
  return Environment(std::move(entries));
}

// A part's own list of variables replaces the job's.
void apply_inheritance(const Options& options, const Environment& own, Part& part) {
  std::vector<std::string> added;
  for (const std::string& entry : own.entries()) {
    if (!is_inherited(part.inheritance, entry))
      part.program.withheld.emplace_back(name_in(entry));
    else if (part.inheritance.only && !is_inherited(options.inheritance, entry))
      added.push_back(entry);
  }
  added.insert(added.end(), options.environment.begin(), options.environment.end());
  part.program.environment.insert(part.program.environment.begin(), added.begin(), added.end());
}

std::string own_path() {
  char path[PATH_MAX];
  const ssize_t length = ::readlink("/proc/self/exe", path, sizeof path);
  if (length < 0) fail_system("cannot find mpiexec's own file through /proc/self/exe");
  return {path, static_cast<std::size_t>(length)};
}

std::string absolute_folder(const std::string& folder) {
  if (folder.starts_with('/')) return folder;
  char current[PATH_MAX];
  if (!::getcwd(current, sizeof current)) fail_system("cannot tell the current folder");
  return folder.empty() ? current : fmt::format("{}/{}", current, folder);
}

// Translates the settings of other MPIs. They apply to the whole job, whichever part names them.
void adopt_peer_settings(Options& options, Environment& common, Plan& plan) {
  Environment all = common;
  for (const Part& part : options.parts)
    for (const std::string& entry : part.program.environment) all.set(entry);
  for (std::string& inherited : recorded_origins(all)) plan.translations.push_back(std::move(inherited));
  std::vector<std::string> entries = all.entries();
  std::erase_if(entries, [&](const std::string& entry) {
    return belongs_to_a_job(entry) || options.used_variables.contains(std::string(name_in(entry)));
  });
  const Translation translation = translate_peer_settings(pointers_to(entries).data());
  for (const TranslatedSetting& setting : translation.settings) {
    common.set(setting.name, setting.value);
    options.environment.push_back(setting.name + '=' + setting.value);
    plan.translations.push_back(setting.name + '=' + setting.origin);
  }
  plan.tcp_excluded_by = translation.tcp_excluded_by;
  options.ignored.insert(options.ignored.end(), translation.ignored.begin(), translation.ignored.end());
}

// A spawned job inherits the settings of its parents, whose mpiexec has named them.
void add_notes(const Options& options, Job& job) {
  job.notes = options.notes;
  std::vector<std::string> names;
  for (std::string name : options.ignored) {
    const auto is_flag = [&](const std::string& entry) { return name_in(entry) == name; };
    if (name.starts_with("OMPI_MCA_") &&
        std::any_of(options.environment.begin(), options.environment.end(), is_flag))
      name.erase(0, name.find("_MCA_") + 5);
    if (std::count(names.begin(), names.end(), name) == 0) names.push_back(name);
  }
  if (!names.empty() && !options.is_spawned()) job.notes.push_back(describe_ignored(names));
}

// A bad value is refused here once, and not by every rank.
void apply_settings(const Environment& environment, Job& job) {
  try {
    job.settings = Settings::read(pointers_to(environment.entries()).data());
  } catch (const Error& error) {
    throw Error(error.error_class(), with_origins(job.plan, error.message()));
  }
  const Settings& settings = job.settings;
  NodePolicy::choose(settings, 1);
  job.plan.ssh = settings.ssh;
  // A relay that dies would take the nodes below it along, so a job that tolerates faults has none below
  // another.
  job.plan.ssh_fanout = job.plan.tolerates_faults ? most_ranks : static_cast<int>(settings.ssh_fanout);
  if (job.plan.tolerates_faults && settings.check)
    fail(ErrorClass::arg,
         "--check needs all ranks to the end, so it cannot be combined with fault tolerance");
  job.plan.launch_timeout = static_cast<int>(std::ceil(settings.launch_timeout));
  job.plan.background_timeout = static_cast<int>(std::min(settings.background_timeout * 1000, 1e9));
  job.plan.node_timeout = static_cast<int>(std::ceil(settings.node_timeout));
}

// WEFT_SSH turns the scheduler's way off, unless it names the scheduler's own stand-in for ssh.
Scheduler choose_starter(const Job& job, const Environment& environment) {
  const std::string& way = job.launch_with;
  const bool has_slurm_job = !environment.get("SLURM_JOB_ID").empty();
  if (job.local_node && job.plan.hosts.size() == 1)
    return way == "slurm" && has_slurm_job ? Scheduler::slurm : Scheduler::none;
  if (way == "slurm") return Scheduler::slurm;
  if (way == "lsf") return Scheduler::lsf;
  if (way == "sge") return Scheduler::grid_engine;
  if (way == "flux") return Scheduler::flux;
  Scheduler scheduler = scheduler_of(environment);
  if (scheduler == Scheduler::none || scheduler == Scheduler::slurm)
    scheduler = has_slurm_job ? Scheduler::slurm : Scheduler::none;
  const std::optional<std::string> program = find_starter(scheduler, environment);
  if (!program) return Scheduler::none;
  const std::string_view name = std::string_view(*program).substr(program->rfind('/') + 1);
  const std::string_view shell = std::string_view(job.plan.ssh).substr(0, job.plan.ssh.find(' '));
  return (job.plan.ssh == "ssh" && way.empty()) || shell.ends_with(name) ? scheduler : Scheduler::none;
}

// In the step, this host's ranks get Slurm's signals and outlive the batch script, as all the others do.
void move_local_node_into_step(Job& job, const Environment& environment) {
  if (!job.local_node || scheduler_of(environment) != Scheduler::slurm) return;
  std::string& name = job.plan.hosts[*job.local_node];
  for (const HostEntry& allocated : allocated_hosts(environment)) {
    if (allocated.host != environment.get("SLURMD_NODENAME") && !is_same_host(allocated.host, name) &&
        !is_loopback_name(allocated.host))
      continue;
    name = allocated.host;
    job.local_node.reset();
    return;
  }
}

// The batch step and salloc's interactive step have ids above those of srun's steps, or none.
bool has_ranks_outside_steps(const Job& job, const Environment& environment) {
  const auto step = parse_integer(environment.get("SLURM_STEP_ID"));
  const bool is_in_step = step && *step >= 0 && *step < 0xfffffff0;
  const bool is_in_mpi_job = !environment.get("PMI_RANK").empty();
  return job.local_node && !is_in_step && !is_in_mpi_job && !environment.get("SLURM_JOB_ID").empty() &&
         !environment.get("SLURMD_NODENAME").empty() && find_program("srun", environment.get("PATH"));
}

void choose_way_to_hosts(Job& job, const Environment& environment) {
  job.starter = choose_starter(job, environment);
  const bool is_batch_script = environment.get("SLURM_STEP_ID").empty() && job.lifeline < 0;
  if (job.plan.hosts.size() == 1 && job.launch_with.empty() && is_batch_script &&
      has_ranks_outside_steps(job, environment)) {
    move_local_node_into_step(job, environment);
    job.starter = job.local_node ? Scheduler::none : Scheduler::slurm;
    if (!job.local_node) job.plan.own_cpus = os::CpuSet::allowed().list();
  } else if (job.starter == Scheduler::slurm) {
    move_local_node_into_step(job, environment);
  }
  job.needs_signal_step = has_ranks_outside_steps(job, environment);
}

// Ranks are outside the terminal's foreground group, where reading from it would stop them.
void choose_way_of_input(Job& job) {
  Plan& plan = job.plan;
  const std::vector<int>& ranks = plan.input_ranks;
  for (const int rank : ranks)
    if (rank >= plan.placement.rank_count() && rank != most_ranks)
      fail(ErrorClass::arg, "rank {} is to read the input, but the job has {} ranks", rank,
           plan.placement.rank_count());
  const bool is_one_rank = ranks.size() == 2 && ranks[0] == ranks[1];
  plan.relays_input =
      !is_one_rank || job.local_node != plan.placement.node_of(ranks[0]) || ::isatty(STDIN_FILENO);
}

}  // namespace

Job make_job(Options options, const Environment& environment) {
  Job job{.plan = std::move(options.plan),
          .output = options.output,
          .timeout = options.timeout.value_or(0),
          .lifeline = options.lifeline};
  Plan& plan = job.plan;
  plan.job = static_cast<int>(random_job_id());
  plan.secret = random_secret();
  plan.launcher = own_path();
  plan.may_run_at_home = options.convention == Convention::open_mpi && plan.folder.empty();
  plan.folder = absolute_folder(plan.folder);

  Environment common = passed_on(options, environment);
  plan.environment = common.entries();
  for (const std::string& entry : options.environment) common.set(entry);
  if (!plan.keeps_library) adopt_peer_settings(options, common, plan);
  if (options.prefers_rsh && common.get("WEFT_SSH").empty())
    common.set(options.environment.emplace_back("WEFT_SSH=rsh"));
  apply_settings(common, job);

  map_ranks(options, environment, job);
  job.launch_with = options.launch_with;
  choose_way_to_hosts(job, environment);
  choose_way_of_input(job);
  // A scheduler's relays connect back to this host's interfaces.
  if (job.starter != Scheduler::none && !plan.translations.empty()) {
    drop_unusable_translations(plan, common);
    apply_settings(common, job);
  }
  add_notes(options, job);

  for (Part& part : options.parts) {
    apply_inheritance(options, environment, part);
    Program& program = plan.programs.emplace_back(std::move(part.program));
    if (!program.folder.empty()) program.folder = absolute_folder(program.folder);
  }
  if (options.preloads_programs) add_preloaded_programs(plan, environment.get("PATH"));
  add_preloaded_files(plan, options.preloaded_files);
  return job;
}

}  // namespace weft::launcher
