#include "launcher/flags.hpp"

#include <algorithm>
#include <cstdlib>

#include "bootstrap/job_variables.hpp"
#include "launcher/placement_flags.hpp"
#include "launcher/profile.hpp"
#include "launcher/text_files.hpp"
#include "os/files.hpp"

namespace weft::launcher {
namespace {

void read_hosts_in_list(OptionParser& parser) {
  append_hosts(parser.part().listed, parse_host_list(parser.value()));
}

void read_ranks_per_node(OptionParser& parser) { set_ranks_per_domain(parser, parser.count(), "node"); }

void read_hosts_in_file(OptionParser& parser) {
  append_hosts(parser.part().filed, read_host_file(parser.value(), parser.options.ignored));
}

// Open MPI's directives are in any case, and may be cut short.
bool abbreviates(std::string_view word, std::string_view directive) {
  return !word.empty() && directive.starts_with(lower_case(word));
}

// Strips the qualifiers from "PATH:nocopy", and returns the path as a pattern.
std::string output_path(OptionParser& parser, std::string_view text, bool& has_job_id) {
  parser.options.output.copies_files = true;
  for (std::size_t end; (end = text.find_last_of(":,")) != std::string_view::npos;
       text = text.substr(0, end)) {
    const std::string qualifier = lower_case(text.substr(end + 1));
    if (qualifier != "nocopy" && qualifier != "nojobid" && qualifier != "raw") break;
    if (qualifier == "nocopy") parser.options.output.copies_files = false;
    if (qualifier == "nojobid") has_job_id = false;
  }
  if (text.empty()) fail(ErrorClass::arg, "{} needs a path", parser.flag);
  return literal_pattern(text);
}

// The job's id in the names is 1, as in Open MPI 4.
void send_output_to(OptionParser& parser, std::string_view text, bool is_folder) {
  bool has_job_id = true;
  const std::string path = output_path(parser, text, has_job_id);
  if (is_folder)
    parser.options.output.files.fill(fmt::format("{}{}/rank.%R/%s", path, has_job_id ? "/1" : ""));
  else
    parser.options.output.files = {path + ".1.%R.out", path + ".1.%R.err"};
}

void read_output(OptionParser& parser) {
  const std::string text = parser.value();
  for (const std::string_view item : split(text, ',')) {
    const std::string_view name = item.substr(0, item.find_first_of("=:"));
    if (abbreviates(name, "tag-detailed") && name.size() > 3)
      parser.options.output.tag = "[1,%r][%h]<%s>: ";
    else if (abbreviates(name, "tag-fullname") || abbreviates(name, "rank"))
      parser.wants_tag = true;
    else if (abbreviates(name, "timestamp"))
      parser.wants_timestamp = true;
    else if (abbreviates(name, "xml"))
      parser.options.output.is_xml = true;
    else if (abbreviates(name, "merge-stderr-to-stdout"))
      parser.plan().merges_errors = 1;
    else if (abbreviates(name, "directory") || abbreviates(name, "filename"))
      send_output_to(parser, text_after(item, '='), abbreviates(name, "directory"));
    else if (abbreviates(name, "nocopy"))
      parser.options.output.copies_files = false;
    else if (!name.empty() && !abbreviates(name, "raw"))
      fail(ErrorClass::arg,
           "{} does not take '{}'; it knows tag, timestamp, xml, merge, dir=PATH and file=PATH", parser.flag,
           item);
  }
}

void read_xml_file(OptionParser& parser) {
  parser.options.output.is_xml = true;
  parser.options.output.files.fill(literal_pattern(parser.value()));
}

void read_input(OptionParser& parser) {
  const std::string text = lower_case(parser.value());
  std::vector<int>& ranks = parser.plan().input_ranks;
  ranks.clear();
  if (text == "all") ranks = {0, most_ranks};
  if (text == "all" || text == "none") return;
  if (text.find_first_not_of("0123456789,-") != std::string::npos)
    fail(ErrorClass::arg, "{} is '{}', but must be all, none, or ranks such as 0 or 1-3,6", parser.flag,
         text);
  for (const NumberRange range : parse_ranges(text, most_ranks))
    ranks.insert(ranks.end(), {range.first, range.last});
}

// For Intel MPI -s names the ranks that read input. For Open MPI it is --preload-binary, and has no value.
void read_input_or_preload(OptionParser& parser) {
  const std::string next = parser.at_end() ? "" : parser.words[parser.next];
  if (next == "all" || next == "none" ||
      (!next.starts_with('-') && next.find_first_not_of("0123456789,-") == std::string::npos))
    read_input(parser);
  else
    parser.options.preloads_programs = true;
}

// Open MPI applies the variables of the first part of `a : b` to all parts.
std::vector<std::string>& exported_variables(OptionParser& parser) {
  return parser.options.parts.size() == 1 ? parser.options.environment : parser.part().program.environment;
}

// "--append-env NAME[SEPARATOR] VALUE".
void extend_variable(OptionParser& parser, bool at_front) {
  const std::string word = parser.value(), added = parser.value(), name = word.substr(0, word.find('['));
  if (name.empty() || word.size() != name.size() + 3 || !word.ends_with(']'))
    fail(ErrorClass::arg, "{} needs a name with its separator, as in PATH[:]", parser.flag);
  std::string before(parser.environment.get(name));
  for (const auto* entries : {&parser.options.environment, &parser.part().program.environment})
    for (const std::string& entry : *entries)
      if (name_in(entry) == name) before = text_after(entry, '=');
  const std::string separator = before.empty() ? "" : word.substr(name.size() + 1, 1);
  exported_variables(parser).push_back(name + '=' +
                                       (at_front ? added + separator + before : before + separator + added));
}

void add_names(std::vector<std::string>& list, std::string_view names) {
  for (const std::string_view name : split(names, ',')) list.emplace_back(name);
}

void pass_on_only(Inheritance& inheritance, std::string_view names) {
  add_names(inheritance.only ? *inheritance.only : inheritance.only.emplace(), names);
}

void read_unset(OptionParser& parser) {
  add_names(
      (parser.options.parts.size() == 1 ? parser.options.inheritance : parser.part().inheritance).except,
      parser.value());
}

void read_parameter(OptionParser& parser) {
  const std::string name = parser.value();
  if (const std::size_t equals = name.find('='); equals != std::string::npos)
    fail(ErrorClass::arg, "{0} takes the name and the value as two words: {0} {1} {2}", parser.flag,
         name.substr(0, equals), name.substr(equals + 1));
  parser.options.environment.push_back(fmt::format("OMPI_MCA_{}={}", name, parser.value()));
}

// Sets one of Weft's settings, and records the flag for the messages that mention the setting.
void read_setting(OptionParser& parser, std::string_view name) {
  parser.options.environment.push_back(fmt::format("{}={}", name, parser.value()));
  parser.plan().translations.push_back(fmt::format("{}={}", name, parser.as_given()));
}

void read_variable(OptionParser& parser, std::string_view name) {
  parser.options.environment.push_back(fmt::format("{}={}", name, parser.value()));
}

void insert_words(OptionParser& parser, const std::string& path, const std::vector<std::string>& words) {
  if (++parser.files_read > 100) fail(ErrorClass::arg, "{} includes itself", path);
  parser.words.insert(parser.words.begin() + static_cast<long>(parser.next), words.begin(), words.end());
}

// Each line of the file is one part of `a : b`. The next line continues one that has options only, or that
// ends in a backslash.
void read_parts_file(OptionParser& parser) {
  const std::string path = parser.value();
  const auto text = os::read_file(path);
  if (!text) fail_system("cannot read {}", path);
  std::vector<std::string> words;
  for (const std::string_view whole : lines_of(*text, path)) {
    const std::string_view line = trim(whole);
    const auto more = shell_words(line.substr(0, line.size() - line.ends_with('\\')));
    words.insert(words.end(), more.begin(), more.end());
    if (!line.ends_with('\\') && !more.empty()) words.emplace_back(":");
  }
  insert_words(parser, path, words);
}

// Open MPI's files have lines of "NAME = VALUE", or of -mca and -x options. Intel MPI's hold tuning data, and
// a name without a file is one of the sets that are installed with Open MPI.
void read_tuning_files(OptionParser& parser) {
  const std::string paths = parser.value();
  std::vector<std::string> words;
  for (const std::string_view path : split(paths, ',')) {
    const std::string text = os::read_file(std::string(path)).value_or("{");
    if (text.find('\0') != std::string::npos || trim(text).starts_with('{')) {
      parser.ignore(fmt::format("{} {}", parser.flag, path));
      continue;
    }
    for (const std::string_view line : lines_of(text, path)) {
      std::vector<std::string> more = shell_words(line);
      if (!more.empty() && !more[0].starts_with('-')) {
        if (line.find('=') == std::string_view::npos)
          fail(ErrorClass::arg, "{}: '{:.80}' is not NAME = VALUE", path, line);
        more = {"--mca", std::string(trim(name_in(line))), joined(shell_words(text_after(line, '=')), " ")};
      }
      words.insert(words.end(), more.begin(), more.end());
    }
  }
  insert_words(parser, paths, words);
}

[[noreturn]] void refuse(const std::string& option, std::string_view why) {
  fail(ErrorClass::arg, "{} cannot be honoured: {}", option, why);
}

constexpr std::string_view no_debugger =
    "Weft's mpiexec starts no debugger. Run each rank under one, or see a running job with `weft status`";
constexpr std::string_view no_restart =
    "Weft restarts no rank; under --with-ft ulfm the program can spawn a replacement";

void let_ranks_outlive_failures(OptionParser& parser) {
  parser.plan().on_failure = std::max(parser.plan().on_failure, Plan::failure_sets_status);
  parser.plan().tolerates_faults = 1;
}

void read_fault_tolerance(OptionParser& parser) {
  const std::string kind = lower_case(parser.value());
  const auto is_among = [&](std::string_view words) {
    return std::ranges::count(split(words, ' '), kind) > 0;
  };
  parser.plan().tolerates_faults = is_among("ulfm mpi yes true 1");
  if (!parser.plan().tolerates_faults && !is_among("no false 0"))
    fail(ErrorClass::arg, "{} is '{}', but must be ulfm or no", parser.flag, kind);
}

// "[[[DAYS:]HOURS:]MINUTES:]SECONDS".
double parse_duration(OptionParser& parser, std::string_view text) {
  const auto fields = split(text, ':');
  if (fields.empty() || fields.size() > 4) fail(ErrorClass::arg, "{}: '{}' is not a time", parser.flag, text);
  constexpr double units[] = {1, 60, 3600, 86400};
  double seconds = 0;
  for (std::size_t i = 0; i < fields.size(); ++i)
    seconds += units[fields.size() - 1 - i] * parse_seconds(parser.flag, std::string(fields[i]));
  return std::min(seconds, 1e9);
}

void read_runtime_options(OptionParser& parser) {
  const std::string text = parser.value();
  for (const std::string_view item : split(text, ',')) {
    const std::string_view name = name_in(item), value = text_after(item, '=');
    const bool is_on = is_switched_on(value);
    if (abbreviates(name, "timeout"))
      parser.options.timeout = parse_duration(parser, value);
    else if (abbreviates(name, "spawn-timeout"))
      parser.options.environment.push_back(
          fmt::format("WEFT_LAUNCH_TIMEOUT={}", parse_duration(parser, value)));
    else if (abbreviates(name, "error-nonzero-status") || abbreviates(name, "abort-nonzero-status"))
      parser.plan().on_failure = is_on ? Plan::failure_ends_job : Plan::failure_is_ignored;
    else if (abbreviates(name, "donotlaunch"))
      parser.options.action = Options::Action::show_map;
    else if (abbreviates(name, "exec-agent"))
      parser.exec_agent = shell_words(value);
    else if (abbreviates(name, "recoverable") && is_on)
      let_ranks_outlive_failures(parser);
    else if (lower_case(name).starts_with("stop-") && is_on)
      refuse(std::string(item), no_debugger);
    else if ((abbreviates(name, "autorestart") || abbreviates(name, "continuous") ||
              abbreviates(name, "max-restarts")) &&
             is_on)
      refuse(std::string(item), no_restart);
    else if (!abbreviates(name, "get-stack-traces") && !abbreviates(name, "report-state-on-timeout") &&
             !abbreviates(name, "fwd-environment"))
      parser.ignore(fmt::format("{} {}", parser.flag, item));
  }
}

void read_display(OptionParser& parser) {
  const std::string text = parser.value();
  for (const std::string_view item : split(text, ',')) {
    const std::string_view name = item.substr(0, item.find_first_of("=:"));
    if (abbreviates(name, "bindings") || abbreviates(name, "map-devel"))
      parser.plan().reports_bindings = 1;
    else
      parser.ignore(fmt::format("{} {}", parser.flag, item));
  }
}

void read_gpus_per_rank(OptionParser& parser) {
  const std::string text = lower_case(parser.value());
  parser.plan().gpus_per_rank = text == "auto" ? -1 : std::min(parser.count_in(text, 0), 1024);
}

void read_initial_handler(OptionParser& parser) {
  const std::string name = lower_case(parser.value());
  for (const std::string_view known : {"mpi_errors_are_fatal", "mpi_errors_abort", "mpi_errors_return"})
    if (name.ends_with(known.substr(known.rfind('_') + 1)))
      return parser.options.environment.push_back(
          fmt::format("{}={}", job_variable::initial_errhandler, known));
  fail(ErrorClass::arg, "{} is '{}', but must be mpi_errors_are_fatal, mpi_errors_abort or mpi_errors_return",
       parser.flag, name);
}

struct Flag {
  std::string_view names;  // with spaces between; each may be typed with one dash or two
  void (*read)(OptionParser&);
};

// clang-format off
// Weft's own flags, and those that several launchers have.
constexpr Flag flags[] = {
    {"n np c", [](OptionParser& r) { r.part().program.ranks = r.count(); }},
    {"wdir wd", [](OptionParser& r) { r.part().program.folder = r.value(); }},
    {"path", [](OptionParser& r) { r.part().program.search_path = r.value(); }},
    {"app", read_parts_file},
    {"tag-output", [](OptionParser& r) { r.wants_tag = true; }},
    {"stdin", read_input},
    {"s", read_input_or_preload},
    {"output", read_output},
    {"output-filename output-directory", read_output_folder},
    {"merge-stderr-to-stdout", [](OptionParser& r) { r.plan().merges_errors = 1; }},
    {"timestamp-output prepend-timestamp", [](OptionParser& r) { r.wants_timestamp = true; }},
    {"profile", read_profile_flag},
    {"trace", read_trace_flag},
    {"check", [](OptionParser& r) { r.options.environment.emplace_back("WEFT_CHECK=1"); }},
    {"timeout", [](OptionParser& r) { r.options.timeout = parse_seconds(r.flag, r.value()); }},
    {"with-ft", read_fault_tolerance},
    {"bind-to", read_binding},
    {"map-by", read_mapping},
    {"cpu-list", [](OptionParser& r) { set_cpu_list(r, r.value()); }},
    {"rankfile rf", read_ranks_in_file},
    {"report-bindings print-rank-map display-map", [](OptionParser& r) { r.plan().reports_bindings = 1; }},
    {"do-not-launch", [](OptionParser& r) { r.options.action = Options::Action::show_map; }},
    {"keep-library", [](OptionParser& r) { r.plan().keeps_library = 1; }},
    {"host H", read_hosts_in_list},
    {"hostfile", read_hosts_in_file},
    {"machinefile machine", [](OptionParser& r) { read_hosts_in_file(r), r.part().has_machine_file = true; }},
    {"N npernode", read_ranks_per_node},
    {"nolocal skip-launch-node", [](OptionParser& r) { r.mapping().skips_this_host = true; }},
    // With two dashes it is Weft's own, which users add to lines of any kind.
    {"launcher", [](OptionParser& r) { r.has_hydra_flag |= r.flag == "-launcher", read_launcher(r); }},
    {"ssh", [](OptionParser& r) { r.options.launch_with = "ssh"; }},
    {"rsh", [](OptionParser& r) { r.options.environment.emplace_back("WEFT_SSH=rsh"); }},
    {"tune", read_tuning_files},
    {"initial-errhandler", read_initial_handler},
    // For MPI_Comm_spawn, whose children must not outlive their parents.
    {"lifeline", [](OptionParser& r) { r.options.lifeline = r.count(); }},
    {"occupied-slots", [](OptionParser& r) { r.options.occupied_slots = r.count(); }},
    {"help h", [](OptionParser& r) { r.options.action = Options::Action::help; }},
    {"version V info", [](OptionParser& r) { r.options.action = Options::Action::version; }},
    // Weft always does what these ask for.
    {"get-stack-traces report-state-on-timeout quiet q export export-all", [](OptionParser&) {}},
    // These tune or trace the other launchers, and leave the job's results as they are.
    {"v verbose", [](OptionParser& r) { r.ignore(); }},
    {"soft arch tmpdir memory-alloc-kinds", [](OptionParser& r) { r.value(), r.ignore(); }},
    {"debug tv tva gdb gdba gdb-ia", [](OptionParser& r) { refuse(r.flag, no_debugger); }},
};

constexpr Flag open_mpi_flags[] = {
    {"x set-env", [](OptionParser& r) { export_variable(r, r.value()); }},
    {"unset-env", read_unset},
    {"append-env", [](OptionParser& r) { extend_variable(r, false); }},
    {"prepend-env", [](OptionParser& r) { extend_variable(r, true); }},
    {"mca gmca omca gomca prtemca gprtemca pmixmca gpmixmca", read_parameter},
    {"am amca", read_tuning_files},
    {"default-hostfile", [](OptionParser& r) { r.mapping().default_host_file = r.value(); }},
    {"add-host", [](OptionParser& r) { append_hosts(r.mapping().added, parse_host_list(r.value())); }},
    {"add-hostfile",
     [](OptionParser& r) { append_hosts(r.mapping().added, read_host_file(r.value(), r.options.ignored)); }},
    {"rank-by", read_ranking},
    {"bynode", [](OptionParser& r) { apply_mapping(r, "node"); }},
    {"byslot", [](OptionParser& r) { apply_mapping(r, "slot"); }},
    {"bycore", [](OptionParser& r) { apply_mapping(r, "core"); }},
    {"bysocket", [](OptionParser& r) { apply_mapping(r, "socket"); }},
    {"ppr", [](OptionParser& r) { apply_mapping(r, "ppr:" + r.value()); }},
    {"npersocket", [](OptionParser& r) { set_ranks_per_domain(r, r.count(), "socket"); }},
    {"pernode", [](OptionParser& r) { set_ranks_per_domain(r, 1, "node"); }},
    {"nooversubscribe", [](OptionParser& r) { r.mapping().refuses_oversubscription = true; }},
    {"bind-to-core", [](OptionParser& r) { apply_binding(r, "core", r.flag); }},
    {"bind-to-socket", [](OptionParser& r) { apply_binding(r, "socket", r.flag); }},
    {"bind-to-none", [](OptionParser& r) { apply_binding(r, "none", r.flag); }},
    {"cpus-per-rank cpus-per-proc", [](OptionParser& r) { set_cpus_per_rank(r, r.value()); }},
    {"cpu-set", [](OptionParser& r) { set_cpu_list(r, r.value()); }},
    {"use-hwthread-cpus", [](OptionParser& r) { r.binding().unit = "hwthread"; }},
    {"display", read_display},
    {"display-devel-map display-diffable-map", [](OptionParser& r) { r.plan().reports_bindings = 1; }},
    {"xml", [](OptionParser& r) { r.options.output.is_xml = true; }},
    {"xml-file", read_xml_file},
    {"preload-binary", [](OptionParser& r) { r.options.preloads_programs = true; }},
    {"preload-files", [](OptionParser& r) { add_names(r.options.preloaded_files, r.value()); }},
    {"index-argv-by-rank", [](OptionParser& r) { r.plan().indexes_argv = 1; }},
    {"exec-agent", [](OptionParser& r) { r.exec_agent = shell_words(r.value()); }},
    {"report-pid", [](OptionParser& r) { r.options.pid_file = r.value(); }},
    {"runtime-options rtos", read_runtime_options},
    {"spawn-timeout", [](OptionParser& r) { read_setting(r, "WEFT_LAUNCH_TIMEOUT"); }},
    {"enable-recovery", let_ranks_outlive_failures},
    // Weft always does what these ask for.
    {"oversubscribe allow-run-as-root noprefix no-app-prefix novm do-not-resolve disable-recovery hetero-nodes "
     "fwd-environment no-ready-msg", [](OptionParser&) {}},
    {"prefix pmix-prefix app-pmix-prefix personality", [](OptionParser& r) { r.value(); }},
    // These tune or trace Open MPI's run-time system, and leave the job's results as they are.
    {"d debug-devel debug-daemons debug-daemons-file leave-session-attached display-allocation "
     "display-devel-allocation display-topo display-comm display-comm-finalize output-proctable show-progress "
     "use-regexp fwd-mpirun-port enable-instant-on-support report-child-jobs-separately set-cwd-to-session-dir "
     "set-sid system-server no-aggregate-help", [](OptionParser& r) { r.ignore(); }},
    {"xterm debugger cf cartofile launch-agent max-vm-size ompi-server report-events report-uri stream-buffering "
     "forward-signals gpu-support", [](OptionParser& r) { r.value(), r.ignore(); }},
    {"max-restarts",
     [](OptionParser& r) { if (is_switched_on(r.value())) refuse(r.as_given(), no_restart); }},
    {"continuous", [](OptionParser& r) { refuse(r.flag, no_restart); }},
    {"stop-on-exec stop-in-init stop-in-app", [](OptionParser& r) { refuse(r.flag, no_debugger); }},
    {"dvm hnp terminate keepalive singleton",
     [](OptionParser& r) { refuse(r.flag, "Weft has no persistent daemons; name the hosts instead"); }},
    {"pset", [](OptionParser& r) { refuse(r.flag, "the only process sets are mpi://WORLD and mpi://SELF"); }},
};

// MPICH's, MVAPICH's and Intel MPI's.
constexpr Flag hydra_flags[] = {
    {"env", [](OptionParser& r) { r.part().program.environment.push_back(r.assignment()); }},
    {"genv", [](OptionParser& r) { r.options.environment.push_back(r.assignment()); }},
    {"genvlist", [](OptionParser& r) { pass_on_only(r.options.inheritance, r.value()); }},
    {"envlist", [](OptionParser& r) { pass_on_only(r.part().inheritance, r.value()); }},
    {"genvnone", [](OptionParser& r) { pass_on_only(r.options.inheritance, ""); }},
    {"envnone", [](OptionParser& r) { pass_on_only(r.part().inheritance, ""); }},
    {"genvexcl", [](OptionParser& r) { add_names(r.options.inheritance.except, r.value()); }},
    {"envexcl", [](OptionParser& r) { add_names(r.part().inheritance.except, r.value()); }},
    {"gwdir", [](OptionParser& r) { r.plan().folder = r.value(); }},
    {"gpath", [](OptionParser& r) { r.search_path = r.value(); }},
    {"configfile", read_parts_file},
    {"hosts hostlist hosts-group", read_hosts_in_list},
    {"f", read_hosts_in_file},
    {"ppn perhost grr", read_ranks_per_node},
    {"usize", read_universe_size},
    {"bootstrap", read_launcher},
    {"rr", [](OptionParser& r) { apply_mapping(r, "node"); }},
    {"rankmap", read_rank_map},
    {"order-nodes", read_host_order},
    {"localhost", [](OptionParser& r) { r.mapping().own_name = r.value(); }},
    {"binding", read_intel_binding},
    {"cpu-bind", read_intel_cpu_bind},
    {"gpus-per-proc g", read_gpus_per_rank},
    {"prepend-rank l", [](OptionParser& r) { r.options.output.tag = "[%r] "; }},
    {"prepend-pattern", [](OptionParser& r) { r.options.output.tag = r.value(); }},
    {"outfile-pattern outfile", [](OptionParser& r) { r.options.output.files[0] = r.value(); }},
    {"errfile-pattern errfile", [](OptionParser& r) { r.options.output.files[1] = r.value(); }},
    {"output-from", [](OptionParser& r) { r.options.output.only_rank = r.count_in(r.value(), 0); }},
    {"launcher-exec bootstrap-exec r", [](OptionParser& r) { read_setting(r, "WEFT_SSH"); }},
    {"bootstrap-exec-args", [](OptionParser& r) { read_variable(r, "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS"); }},
    {"branch-count", [](OptionParser& r) { read_variable(r, "I_MPI_HYDRA_BRANCH_COUNT"); }},
    {"iface", [](OptionParser& r) { read_setting(r, "WEFT_IFACES"); }},
    {"disable-auto-cleanup dac", let_ranks_outlive_failures},
    // Weft always does what these ask for.
    {"genvall envall ordered-output disable-x enable-auto-cleanup enable-hostname-propagation "
     "disable-hostname-propagation noconf v6", [](OptionParser&) {}},
    {"rmk", [](OptionParser& r) { r.value(); }},
    // These tune or trace Hydra and its libraries, and leave the job's results as they are.
    {"print-all-exitcodes enable-x pmi-port hybrid-hosts silent-abort prot aps mps t trace-imbalance "
     "trace-pt2pt trace-collectives check_mpi", [](OptionParser& r) { r.ignore(); }},
    {"fast rdma RDMA dapl DAPL ib IB tmi TMI mx MX psm PSM psm2 PSM2 ofi OFI", [](OptionParser& r) { r.ignore(); }},
    {"membind demux topolib nameserver gtool gtoolfile gdb-args pmi-connect hostos use-app-topology",
     [](OptionParser& r) { r.value(), r.ignore(); }},
    {"gpu-subdevs-per-proc", [](OptionParser& r) { refuse(r.flag, "set ZE_AFFINITY_MASK in a wrapper script"); }},
    {"ilp64", [](OptionParser& r) { refuse(r.flag, "Weft's Fortran bindings take integers of 4 bytes"); }},
};
// clang-format on

const Flag* find_flag(OptionParser& parser, std::string_view name) {
  std::vector<std::string_view> known;
  const auto find_in = [&](std::span<const Flag> table) -> const Flag* {
    for (const Flag& flag : table)
      for (const std::string_view candidate : split(flag.names, ' '))
        if (known.emplace_back(candidate) == name) return &flag;
    return nullptr;
  };
  if (const Flag* flag = find_in(flags)) return flag;
  if (const Flag* flag = find_in(hydra_flags)) {
    parser.has_hydra_flag = true;
    return flag;
  }
  if (const Flag* flag = find_in(open_mpi_flags)) {
    parser.has_open_mpi_flag = true;
    return flag;
  }
  const auto nearest = nearest_word(name, known);
  fail(ErrorClass::arg, "{} is not an option; {}", parser.flag,
       nearest ? fmt::format("did you mean --{}?", *nearest) : "`mpiexec --help` lists them");
}

}  // namespace

double parse_seconds(std::string_view name, const std::string& text) {
  char* end = nullptr;
  const double seconds = std::strtod(text.c_str(), &end);
  if (text.empty() || *end != '\0' || !(seconds >= 0 && seconds <= 1e9))
    fail(ErrorClass::arg, "{} is '{}', but must be a number of seconds", name, text);
  return seconds;
}

bool is_switched_on(std::string_view value) {
  const std::string word = lower_case(value);
  return word != "0" && word != "no" && word != "off" && !abbreviates(word, "false") &&
         !word.starts_with("disable");
}

void read_launcher(OptionParser& parser) {
  const std::string name = parser.value();
  const std::pair<std::string_view, std::string_view> ways[] = {
      {"ssh", "ssh"}, {"rsh", "ssh"},     {"fork", "fork"}, {"slurm", "slurm"}, {"srun", "slurm"},
      {"lsf", "lsf"}, {"blaunch", "lsf"}, {"sge", "sge"},   {"qrsh", "sge"},    {"flux", "flux"}};
  parser.options.prefers_rsh = name == "rsh";
  const auto way =
      std::find_if(std::begin(ways), std::end(ways), [&](const auto& pair) { return pair.first == name; });
  if (way != std::end(ways))
    parser.options.launch_with = way->second;
  else if (name == "pbs" || name == "pbsdsh" || name == "pdsh" || name == "ll")
    parser.ignore(parser.as_given());
  else
    fail(ErrorClass::arg, "{} is '{}', but must be ssh, rsh, slurm, lsf, sge, flux or fork", parser.flag,
         name);
}

void read_universe_size(OptionParser& parser) {
  const std::string text = lower_case(parser.value());
  parser.options.universe_size = text == "system"     ? Options::universe_of_slots
                                 : text == "infinite" ? 0
                                                      : parser.count_in(text, 0);
}

void read_output_folder(OptionParser& parser) { send_output_to(parser, parser.value(), /*is_folder=*/true); }

// "NAME" and "PREFIX*" pass variables on, which happens anyway except for those of one host, such as DISPLAY.
void export_variable(OptionParser& parser, const std::string& entry) {
  if (entry.find('=') != std::string::npos) return exported_variables(parser).push_back(entry);
  for (const std::string& own : parser.environment.entries())
    if (matches_name(entry, name_in(own)) && (!entry.ends_with('*') || !belongs_to_a_job(own)))
      exported_variables(parser).push_back(own);
}

void read_flag(OptionParser& parser) {
  const std::string word = parser.words[parser.next++];
  parser.flag = name_in(word);
  parser.has_attached_value = parser.flag != word;
  const Flag& flag = *find_flag(parser, std::string_view(parser.flag).substr(word.starts_with("--") ? 2 : 1));
  if (parser.flag == word) return flag.read(parser);
  const std::size_t value_at = --parser.next;
  parser.words[value_at] = word.substr(parser.flag.size() + 1);
  flag.read(parser);
  if (parser.next == value_at) fail(ErrorClass::arg, "{} takes no value", parser.flag);
}

}  // namespace weft::launcher
