#include "launcher/options.hpp"

#include <algorithm>
#include <cctype>
#include <utility>

#include "launcher/allocation.hpp"
#include "launcher/children.hpp"
#include "launcher/flags.hpp"
#include "launcher/launch_variables.hpp"
#include "launcher/libraries.hpp"
#include "launcher/placement_flags.hpp"

namespace weft::launcher {
namespace {

bool is_assignment(std::string_view word) {
  const std::string_view name = name_in(word);
  const auto is_name_letter = [](unsigned char letter) { return std::isalnum(letter) || letter == '_'; };
  return !name.empty() && name != word && std::all_of(name.begin(), name.end(), is_name_letter);
}

void read_host_of_each_rank(OptionParser& parser) {
  const int ranks = parser.part().program.ranks;
  if (std::ssize(parser.words) - static_cast<long>(parser.next) <= ranks)
    fail(ErrorClass::arg, "mpirun_rsh needs -hostfile FILE, or {} host names before the program", ranks);
  for (int rank = 0; rank < ranks; ++rank) parser.part().listed.push_back({checked_host(parser.value())});
}

void read_command(OptionParser& parser) {
  std::vector<std::string>& arguments = parser.part().program.arguments;
  while (!parser.at_end() && parser.words[parser.next] != ":") {
    const std::string word = parser.value();
    const bool is_escaped = word.ends_with(':') && word.find_first_not_of('\\') == word.size() - 1;
    arguments.push_back(is_escaped ? word.substr(1) : word);
  }
}

// With `hosts_precede`, as in mpirun_rsh, a host for each rank may stand before the program.
void read_words(OptionParser& parser, bool hosts_precede) {
  while (!parser.at_end() && parser.options.action <= Options::Action::show_map) {
    const std::string& word = parser.words[parser.next];
    Part& part = parser.part();
    if (word == ":") {
      const bool is_complete = !part.program.arguments.empty();
      if (!is_complete && part.program.ranks > 0) break;
      if (++parser.next < parser.words.size() && is_complete) parser.options.parts.emplace_back();
    } else if (word == "--") {
      ++parser.next;
      read_command(parser);
    } else if (word.starts_with('-')) {
      read_flag(parser);
    } else if (hosts_precede && part.listed.empty() && part.filed.empty() && part.program.ranks > 0) {
      read_host_of_each_rank(parser);
    } else if (is_assignment(word)) {
      part.program.environment.push_back(parser.value());
    } else {
      read_command(parser);
    }
  }
}

// `version` ends the names of an MPI's libraries, as in libmpi.so.40 and libmpi_mpifh.so.40.
bool has_mpi_library(const std::vector<std::string>& libraries, std::string_view version) {
  return std::any_of(libraries.begin(), libraries.end(), [&](const std::string& library) {
    return library.starts_with("libmpi") && library.ends_with(version);
  });
}

// Slurm sets I_MPI_HYDRA_BOOTSTRAP in every job.
bool has_intel_variable(const Environment& variables) {
  return std::any_of(variables.entries().begin(), variables.entries().end(), [](const std::string& entry) {
    return entry.starts_with("I_MPI_") && !entry.starts_with("I_MPI_HYDRA_BOOTSTRAP");
  });
}

Convention convention_of(const OptionParser& parser, std::string_view command, const Environment& variables) {
  const bool is_mpirun = command == "mpirun" || command.starts_with("mpirun.");
  if (parser.options.is_spawned() || command == "mpirun_rsh") return Convention::hydra;
  const Program& program = parser.options.parts[0].program;
  const auto found =
      find_program(program.arguments[0], fmt::format("{}:{}:.", program.search_path, variables.get("PATH")));
  const std::vector<std::string> libraries = found ? needed_libraries(*found) : std::vector<std::string>();
  if (parser.has_open_mpi_flag || has_mpi_library(libraries, ".so.40")) return Convention::open_mpi;
  // A shell's profile may set Intel MPI's variables, so they do not count for mpiexec and a program built for
  // Weft.
  if (has_intel_variable(variables) &&
      (is_mpirun || command == "mpiexec.hydra" || has_mpi_library(libraries, ".so.12")))
    return Convention::intel;
  return is_mpirun && !parser.has_hydra_flag ? Convention::open_mpi : Convention::hydra;
}

void settle_tag(OptionParser& parser) {
  const bool is_open_mpi = parser.options.convention == Convention::open_mpi;
  std::string& tag = parser.options.output.tag;
  if (tag.empty() && parser.wants_tag) tag = is_open_mpi ? "[1,%r]<%s>:" : "[%r] ";
  if (parser.wants_timestamp) tag = !is_open_mpi ? "%T : " + tag : tag.empty() ? "%T<%s>:" : "%T" + tag;
}

}  // namespace

Options parse_options(std::string_view command, std::vector<std::string> words,
                      const Environment& environment) {
  command.remove_prefix(command.rfind('/') + 1);
  OptionParser parser{environment, std::move(words)};
  Options& options = parser.options;
  options.parts.emplace_back();
  const Scheduler scheduler = scheduler_of(environment);
  read_words(parser, command == "mpirun_rsh" && scheduler != Scheduler::slurm && scheduler != Scheduler::pbs);
  if (options.action > Options::Action::show_map) return std::move(options);
  if (parser.part().program.arguments.empty())
    fail(ErrorClass::arg,
         "no program to run. Usage: mpiexec -n RANKS PROGRAM [ARGUMENTS]; see `mpiexec --help`");

  Environment variables = environment;
  for (const std::string& entry : options.environment) variables.set(entry);
  for (Part& part : options.parts) {
    for (const std::string& entry : part.program.environment) variables.set(entry);
    if (!parser.search_path.empty()) part.program.search_path += ':' + parser.search_path;
  }
  options.convention = convention_of(parser, command, variables);
  read_launch_variables(parser, variables);
  settle_binding(parser);
  settle_tag(parser);
  for (Part& part : options.parts)
    part.program.arguments.insert(part.program.arguments.begin(), parser.exec_agent.begin(),
                                  parser.exec_agent.end());
  return std::move(options);
}

std::string usage() {
  return R"(Usage: mpiexec [OPTIONS] PROGRAM [ARGUMENTS] [: [OPTIONS] PROGRAM [ARGUMENTS]]...

For one program
  -n, -np RANKS         how many ranks run it (default: one for each slot of the hosts)
  -env NAME VALUE       set a variable; NAME=VALUE works too
  -wdir FOLDER          run in this folder
  -hosts A,B:4          run on these hosts, with 4 slots on B
  -hostfile, -f FILE    the same from lines of HOST, HOST:4 or HOST slots=4

For the job
  -genv NAME VALUE      set a variable; all of mpiexec's own are passed on anyway
  -ppn RANKS            consecutive ranks on each host
  --map-by WHAT         slot (default), node, seq, core, numa, socket or ppr:N:socket; :PE=N gives N cores each
  --rankfile FILE       place and bind each rank by lines of `rank 0=HOST slot=0-3`
  --nolocal             run no rank on this host
  -usize SIZE           MPI_UNIVERSE_SIZE (default: the slots of the hosts)
  --do-not-launch       print each rank's host, and run nothing
  --stdin RANKS         who reads the input: 0 (default), 1-3,6, all or none
  --tag-output          start each line of output with the rank
  --timestamp-output    start each line of output with the time
  --merge-stderr-to-stdout
                        give each rank one stream of output
  --output-filename FOLDER
                        also write each rank's output to FOLDER/1/rank.N/stdout and stderr
  -outfile-pattern, -errfile-pattern FILE
                        write stdout or stderr to this file instead; %r is the rank, and %h its host
  --timeout SECONDS     end the job after this long, with status 124
  --with-ft ulfm        go on when a rank or host dies, for a program that recovers with MPIX_Comm_shrink
  --profile[=FILE]      at the end, print where the time went, or write it to FILE.html or FILE.json
  --trace FILE.json     write all calls and messages, for Perfetto
  --check               check the program's use of MPI, for a test run
  --bind-to WHAT        auto (default), none, hwthread, core, core:N, l3cache, numa, socket or user:1,0
  --cpu-list CORES      use only these cores of each host
  --report-bindings     print the CPUs that each rank may use
  --keep-library        leave a program built for another MPI on its own library
  --launcher HOW        reach other hosts with ssh, slurm, lsf, sge or flux (default: the scheduler's way)
  -configfile FILE      read the parts of `a : b` from the lines of a file
  --help, --version

The other options of Open MPI's, MPICH's and Intel MPI's launchers work too. `weft info` lists the settings.
)";
}

}  // namespace weft::launcher
