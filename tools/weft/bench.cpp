// `weft bench`: starts the program of bench/program, which reads all options but -n and --site.
#include <unistd.h>

#include <CLI/App.hpp>
#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "base/error.hpp"
#include "launcher/prefix.hpp"
#include "weft/site_report.hpp"
#include "weft/subcommand.hpp"

namespace weft::tool {
namespace {

bool runs_as_a_rank() { return std::getenv("PMI_RANK") || std::getenv("PMIX_RANK"); }

bool needs_no_job(const std::vector<std::string>& options) {
  return std::any_of(options.begin(), options.end(), [](const std::string& word) {
    return word == "-h" || word == "--help" || word == "--list";
  });
}

int run_bench(const CLI::Option& ranks, const std::vector<std::string>& options) {
  const std::string prefix = prefix_of_this_program();
  std::vector<std::string> words;
  if (runs_as_a_rank() && ranks)
    fail(ErrorClass::arg, "under a launcher, give the number of ranks to the launcher and not to weft bench");
  if (!runs_as_a_rank() && !needs_no_job(options))
    words = {prefix + "/bin/mpiexec", "-n", ranks ? ranks.results().back() : "2"};
  words.push_back(prefix + "/lib/weft/weft-bench");
  words.insert(words.end(), options.begin(), options.end());

  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  ::execv(pointers[0], pointers.data());
  fail(ErrorClass::other, "cannot run {}: {}", words[0], errno_text(errno));
}

Subcommand::Action define_bench(CLI::App& command) {
  command.allow_extras()->set_help_flag();
  const CLI::Option* ranks = command.add_option("-n");
  const CLI::Option* site = command.add_flag("--site");
  const CLI::Option* is_describer = command.add_flag("--describe-host");
  return [&command, ranks, site, is_describer] {
    if (*is_describer) return describe_host_for_site_report();
    if (!*site || needs_no_job(command.remaining())) return run_bench(*ranks, command.remaining());
    if (runs_as_a_rank()) fail(ErrorClass::arg, "--site starts its own jobs, so run it without a launcher");
    if (*ranks)
      fail(ErrorClass::arg, "--site runs a rank on each core; -ppn gives another number for each host");
    return write_site_report(command.remaining());
  };
}

const Subcommand bench_subcommand("bench", "Time MPI operations on this machine", define_bench);

}  // namespace
}  // namespace weft::tool
