#include "launcher/launch_variables.hpp"

#include <map>

#include "launcher/cpu_domains.hpp"
#include "launcher/placement_flags.hpp"
#include "launcher/text_files.hpp"

namespace weft::launcher {
namespace {

void switch_binding(OptionParser& parser) {
  if (!is_switched_on(parser.value())) apply_binding(parser, "none", parser.as_given());
}

void read_excluded_cpus(OptionParser& parser) {
  const std::string list = parser.value();
  parse_numbers(list, most_cpus);
  parser.binding().excluded = list;
  parser.binding().restriction = parser.as_given();
}

int count_or_cpus(OptionParser& parser) {
  const std::string text = lower_case(parser.value());
  if (text == "all" || text == "hwthreads") return CpuDomains().count("hwthread");
  if (text == "allcores" || text == "cores") return CpuDomains().count("core");
  if (text == "sockets" || text == "packages") return CpuDomains().count("socket");
  return text == "numas" ? CpuDomains().count("numa") : parser.count_in(text);
}

void read_ranks_per_host(OptionParser& parser) {
  set_ranks_per_domain(parser, count_or_cpus(parser), "node");
  parser.mapping().is_per_node_default = true;
}

// Slurm names itself here in every job, and a scheduler's own way is the default anyway.
void read_launcher_unless_default(OptionParser& parser) {
  const std::string& name = parser.words[0];
  if (parser.options.launch_with.empty() && (name == "ssh" || name == "rsh" || name == "fork"))
    read_launcher(parser);
}

void read_open_mpi_launcher(OptionParser& parser) {
  const std::string name = parser.value();
  if (parser.options.launch_with.empty() && (name == "ssh" || name == "rsh" || name == "^slurm"))
    parser.options.launch_with = "ssh";
}

// Slurm puts an option for srun into these in every job.
void read_ssh_options(OptionParser& parser) {
  const std::string text = parser.value();
  if (text.find("--external-launcher") == std::string::npos) parser.plan().ssh_options = shell_words(text);
}

void read_exported_list(OptionParser& parser) {
  const std::string list = parser.value();
  std::vector<std::string>& exported = parser.options.environment;
  for (const std::string_view entry : split(list, ';'))
    if (entry.find('=') != std::string_view::npos) exported.emplace(exported.begin(), entry);
}

void read_default_host_file(OptionParser& parser) {
  const std::string path = parser.value();
  if (parser.mapping().default_host_file.empty() && path != "none") parser.mapping().default_host_file = path;
}

void read_hosts_group(OptionParser& parser) {
  Part& first = parser.options.parts[0];
  if (first.listed.empty() && first.filed.empty()) first.listed = parse_host_list(parser.value());
}

void read_mapper(OptionParser& parser) {
  if (parser.value() == "seq") apply_mapping(parser, "seq");
}

// A row applies only where no flag, and no earlier row, has settled its topic.
enum class Topic {
  hosts,  // the only topic that applies to a spawned job too
  mapping,
  binding,
  order_of_binding,
  output,
  other
};

struct LaunchVariable {
  std::string_view names;  // with spaces between; a name in lower case is an MCA parameter
  Topic topic;
  void (*read)(OptionParser&);
};

// clang-format off
constexpr LaunchVariable launch_variables[] = {
    {"I_MPI_HYDRA_HOST_FILE HYDRA_HOST_FILE", Topic::hosts,
     [](OptionParser& r) { r.mapping().host_file = r.value(); }},
    {"orte_default_hostfile prte_default_hostfile", Topic::hosts, read_default_host_file},
    {"orte_set_default_slots prte_set_default_slots", Topic::hosts,
     [](OptionParser& r) { r.mapping().default_slots = count_or_cpus(r); }},
    {"I_MPI_HYDRA_BOOTSTRAP HYDRA_LAUNCHER HYDRA_BOOTSTRAP", Topic::hosts, read_launcher_unless_default},
    {"plm", Topic::hosts, read_open_mpi_launcher},
    {"plm_rsh_args plm_ssh_args I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS HYDRA_LAUNCHER_EXTRA_ARGS "
     "HYDRA_LAUNCH_EXTRA_ARGS", Topic::hosts, read_ssh_options},
    {"I_MPI_HYDRA_HOSTS_GROUP", Topic::other, read_hosts_group},

    {"orte_rankfile rmaps_rank_file_path", Topic::mapping, read_ranks_in_file},
    {"rmaps", Topic::mapping, read_mapper},
    {"rmaps_base_mapping_policy rmaps_default_mapping_policy HYDRA_MAPPING", Topic::mapping, read_mapping},
    {"I_MPI_PERHOST", Topic::mapping, read_ranks_per_host},
    {"I_MPI_JOB_RESPECT_PROCESS_PLACEMENT", Topic::other,
     [](OptionParser& r) { r.mapping().is_per_node_default &= is_switched_on(r.value()); }},
    {"rmaps_base_ranking_policy rmaps_default_ranking_policy", Topic::other,
     [](OptionParser& r) { if (!r.is_ranked_by_domain) read_ranking(r); }},
    {"rmaps_rank_file_physical", Topic::other,
     [](OptionParser& r) { r.has_physical_rank_file = is_switched_on(r.value()); }},
    {"rmaps_base_no_schedule_local", Topic::other,
     [](OptionParser& r) { r.mapping().skips_this_host |= is_switched_on(r.value()); }},

    {"I_MPI_PIN MV2_ENABLE_AFFINITY", Topic::binding, switch_binding},
    {"hwloc_base_binding_policy hwloc_default_binding_policy HYDRA_BINDING", Topic::binding, read_binding},
    {"I_MPI_PIN_DOMAIN", Topic::binding, read_intel_domain},
    {"I_MPI_PIN_PROCESSOR_LIST I_MPI_PIN_PROCS", Topic::binding, read_intel_processors},
    {"MV2_CPU_MAPPING", Topic::binding, read_mvapich_mapping},
    {"I_MPI_PIN_ORDER", Topic::order_of_binding, read_intel_order},
    {"I_MPI_PIN_PROCESSOR_EXCLUDE_LIST", Topic::other, read_excluded_cpus},
    {"hwloc_base_cpu_list hwloc_base_cpu_set hwloc_default_cpu_list", Topic::other,
     [](OptionParser& r) { if (r.cpu_list.empty()) set_cpu_list(r, r.value()); }},
    {"hwloc_base_use_hwthreads_as_cpus", Topic::other,
     [](OptionParser& r) { if (is_switched_on(r.value())) r.binding().unit = "hwthread"; }},
    {"hwloc_base_report_bindings", Topic::other,
     [](OptionParser& r) { r.plan().reports_bindings |= is_switched_on(r.value()); }},

    {"orte_output_filename", Topic::output, read_output_folder},
    {"orte_tag_output", Topic::other, [](OptionParser& r) { r.wants_tag |= is_switched_on(r.value()); }},
    {"orte_timestamp_output", Topic::other,
     [](OptionParser& r) { r.wants_timestamp |= is_switched_on(r.value()); }},
    {"iof_base_redirect_app_stderr_to_stdout", Topic::other,
     [](OptionParser& r) { r.plan().merges_errors |= is_switched_on(r.value()); }},
    {"mca_base_env_list", Topic::other, read_exported_list},
    {"orte_abort_on_non_zero_status prte_abort_on_non_zero_status", Topic::other, [](OptionParser& r) {
       if (!is_switched_on(r.value())) r.plan().on_failure = Plan::failure_is_ignored; }},
    {"MPIEXEC_UNIVERSE_SIZE", Topic::other,
     [](OptionParser& r) { if (r.options.universe_size < 0) read_universe_size(r); }},
    {"I_MPI_JOB_TIMEOUT I_MPI_MPIEXEC_TIMEOUT MPIEXEC_TIMEOUT", Topic::other, [](OptionParser& r) {
       if (!r.options.timeout) r.options.timeout = parse_seconds(r.flag, r.value()); }},
};
// clang-format on

bool is_open(OptionParser& parser, Topic topic) {
  if (parser.options.is_spawned()) return topic == Topic::hosts;
  if (topic == Topic::mapping) return !parser.mapping().is_given;
  if (topic == Topic::binding) return parser.binding().request.empty();
  if (topic == Topic::order_of_binding) return parser.binding().request.starts_with("I_MPI_");
  return topic != Topic::output || parser.options.output.files[0].empty();
}

// A binding changes no result, and Intel MPI too runs the job if it cannot read one.
void read_launch_variable(OptionParser& parser, const LaunchVariable& row, const std::string& name,
                          std::string_view value) {
  parser.options.used_variables.insert(name);
  if (!is_open(parser, row.topic)) return;
  parser.flag = name;
  parser.words = {std::string(value)};
  parser.next = 0;
  try {
    row.read(parser);
  } catch (const Error& error) {
    if (row.topic != Topic::binding && row.topic != Topic::order_of_binding) throw;
    parser.options.notes.push_back(fmt::format("ignoring {}={:.200}: {}", name, value, error.message()));
  }
}

}  // namespace

void read_launch_variables(OptionParser& parser, const Environment& variables) {
  parser.threads = variables.get("OMP_NUM_THREADS");
  std::map<std::string, std::string> by_listed_name;
  for (const std::string& entry : variables.entries()) {
    const std::string name(name_in(entry));
    const bool is_parameter = name.starts_with("OMPI_MCA_") || name.starts_with("PRTE_MCA_");
    const bool may_be_listed = name.starts_with("I_MPI_") || name.starts_with("HYDRA_") ||
                               name.starts_with("MV2_") || name.starts_with("MPIEXEC_");
    if ((is_parameter || may_be_listed) && entry.size() > name.size() + 1)
      by_listed_name[name.substr(is_parameter ? name.find("_MCA_") + 5 : 0)] = name;
  }
  if (by_listed_name.empty()) return;
  for (const LaunchVariable& row : launch_variables)
    for (const std::string_view listed : split(row.names, ' '))
      if (const auto found = by_listed_name.find(std::string(listed)); found != by_listed_name.end())
        read_launch_variable(parser, row, found->second, variables.get(found->second));
}

}  // namespace weft::launcher
