#include "launcher/options.hpp"

#include <algorithm>
#include <cctype>
#include <utility>

#include "launcher/flags.hpp"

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
  for (int rank = 0; rank < ranks; ++rank) parser.add_hosts(parse_host_list(parser.value()));
}

void read_command(OptionParser& parser) {
  std::vector<std::string>& arguments = parser.part().program.arguments;
  while (!parser.at_end() && parser.words[parser.next] != ":") {
    const std::string word = parser.value();
    const bool is_escaped = word.ends_with(':') && word.find_first_not_of('\\') == word.size() - 1;
    arguments.push_back(is_escaped ? word.substr(1) : word);
  }
}

}  // namespace

Options parse_options(std::vector<std::string> words, bool hosts_precede) {
  OptionParser parser{std::move(words)};
  parser.options.parts.emplace_back();
  while (!parser.at_end() && parser.options.action == Options::Action::run) {
    const std::string& word = parser.words[parser.next];
    if (word == ":") {
      const bool is_complete = !parser.part().program.arguments.empty();
      if (!is_complete && parser.part().program.ranks > 0) break;
      if (++parser.next < parser.words.size() && is_complete) parser.options.parts.emplace_back();
    } else if (word == "--") {
      ++parser.next;
      read_command(parser);
    } else if (word.starts_with('-')) {
      read_flag(parser);
    } else if (hosts_precede && parser.part().hosts.empty() && parser.part().program.ranks > 0) {
      read_host_of_each_rank(parser);
    } else if (is_assignment(word)) {
      parser.part().program.environment.push_back(parser.value());
    } else {
      read_command(parser);
    }
  }
  if (parser.options.action == Options::Action::run && parser.part().program.arguments.empty())
    fail(ErrorClass::arg,
         "no program to run. Usage: mpiexec -n RANKS PROGRAM [ARGUMENTS]; see `mpiexec --help`");
  return std::move(parser.options);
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
  --tag-output          start each line of output with [RANK]
  --timeout SECONDS     end the job after this long, with status 124
  --profile             at the end, print where the time went
  --check               check the program's use of MPI, for a test run
  --bind-to WHAT        auto (default), none, hwthread, core, core:N, l3cache, numa or socket
  --report-bindings     print the CPUs that each rank may use
  --keep-library        leave a program built for MPICH or Intel MPI on its own library
  --launcher HOW        reach other hosts with ssh, or with slurm (default inside an allocation)
  -configfile FILE      read the parts of `a : b` from the lines of a file
  --help, --version

The common options of Open MPI's, MPICH's and Intel MPI's launchers work too. `weft info` lists the settings.
)";
}

}  // namespace weft::launcher
