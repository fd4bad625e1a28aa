// `weft sim` reads its options, and becomes the program with the simulator loaded into it (tools/sim).
#include <fcntl.h>
#include <sys/personality.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <memory>

#include "bootstrap/pmi_wire.hpp"
#include "launcher/prefix.hpp"
#include "sim/plan.hpp"
#include "weft/profile/output_files.hpp"
#include "weft/subcommand.hpp"

namespace weft::tool {
namespace {

constexpr int most_simulated_ranks = 1 << 20;

struct SimOptions {
  sim::Plan plan;
  double node_latency = 0.2, network_latency = 1;
  double connection_time = static_cast<double>(plan.speeds.connection_time) / os::microsecond;
  std::vector<std::string> faults;
  std::string profile, trace, fault_tolerance;
  int kills = 0;
  std::vector<int> topology;
  std::vector<std::string> command;
};

std::map<std::string, bool*> fault_switches(sim::Plan& plan) {
  sim::Faults& faults = plan.faults;
  return {{"delay", &faults.delay},
          {"reorder", &faults.reorder},
          {"full", &faults.full},
          {"pools", &faults.pools},
          {"registration", &faults.registration},
          {"ids", &faults.ids},
          {"kill", &plan.kills},
          {"all", &plan.mixes_faults}};
}

sim::Plan make_plan(const SimOptions& options) {
  sim::Plan plan = options.plan;
  if (const std::vector<int>& counts = options.topology; !counts.empty()) {
    plan.node = {counts[0], counts[1], counts[2]};
    if (counts[0] * counts[1] > sim::NodeShape::most_l3s)
      fail(ErrorClass::arg, "--topology allows {} L3 domains on a node at most", sim::NodeShape::most_l3s);
    plan.ranks_per_node = plan.node.cores();
  }
  plan.ranks_per_node = std::min(plan.ranks_per_node, plan.ranks);
  plan.speeds.node_latency = std::llround(options.node_latency * os::microsecond);
  plan.speeds.network_latency = std::llround(options.network_latency * os::microsecond);
  plan.speeds.connection_time = std::llround(options.connection_time * os::microsecond);
  for (const std::string& name : options.faults) *fault_switches(plan).at(name) = true;
  if (plan.victim >= plan.ranks)
    fail(ErrorClass::arg, "--kill names rank {}, but the last rank is {}", plan.victim, plan.ranks - 1);
  plan.tolerates_faults = !options.fault_tolerance.empty() && options.fault_tolerance != "no";
  if (options.kills > 1 && !plan.tolerates_faults)
    fail(ErrorClass::arg, "--kills {} needs --with-ft ulfm, since the first death ends any other job",
         options.kills);
  plan.kills |= plan.victim >= 0 || options.kills > 0;
  plan.most_kills = std::max(options.kills, 1);
  if (!options.trace.empty() && !options.trace.ends_with(".json")) {
    plan.trace_descriptor = ::open(options.trace.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0666);
    if (plan.trace_descriptor < 0) fail_system("cannot write the trace to {}", options.trace);
  }
  return plan;
}

// The ranks learn of a profile or a trace as in a real job, from the settings.
void ask_for_profile(const SimOptions& options, bool has_profile_flag) {
  if (has_profile_flag)
    ::setenv("WEFT_PROFILE",
             options.profile == "1" ? "1" : profile::output_path("--profile", options.profile, true).c_str(),
             1);
  if (options.trace.ends_with(".json"))
    ::setenv("WEFT_TRACE", profile::output_path("--trace", options.trace, false).c_str(), 1);
  profile::check_output_files(Settings::read(environ));
}

void preload_simulator() {
  std::string library = prefix_of_this_program() + "/lib/weft/sim/libmpi_abi.so.1";
  if (::access(library.c_str(), R_OK) != 0) fail_system("this installation has no simulator: {}", library);
  // LD_PRELOAD has no way to quote its separators.
  if (library.find_first_of(" :") != std::string::npos)
    library = fmt::format("/proc/self/fd/{}", ::open(library.c_str(), O_RDONLY));
  const char* others = std::getenv("LD_PRELOAD");
  ::setenv("LD_PRELOAD", (others ? library + ":" + others : library).c_str(), 1);
}

int become_simulation(const sim::Plan& plan, std::vector<std::string> command) {
  preload_simulator();
  ::setenv(sim::plan_variable, pmi::to_hex({reinterpret_cast<const char*>(&plan), sizeof plan}).c_str(), 1);
  ::personality(ADDR_NO_RANDOMIZE);  // a replay then has the same addresses too
  std::vector<char*> words;
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  ::execvp(words[0], words.data());
  // As mpiexec does, look in the current folder last.
  if (errno == ENOENT) ::execv(words[0], words.data());
  say(fmt::format("cannot run '{}': {}", command[0], errno_text(errno)));
  return 127;
}

// Unlike CLI::Range, this refuses "nan".
CLI::Validator from_to(double least, double most) {
  const auto complaint = [=](const std::string& text) {
    const double value = std::strtod(text.c_str(), nullptr);
    return value >= least && value <= most ? "" : fmt::format("{} is not from {} to {}", text, least, most);
  };
  return {complaint, ""};
}

void add_model_options(CLI::App& command, SimOptions& options) {
  const auto add = [&](const char* name, double& value, const char* help, double least, double most) {
    command.add_option(name, value, help)->check(from_to(least, most))->capture_default_str();
  };
  sim::Speeds& speeds = options.plan.speeds;
  add("--latency", options.network_latency, "Microseconds for a message between nodes", 0, 1e6);
  add("--node-latency", options.node_latency, "Microseconds for a message inside a node", 0, 1e6);
  add("--connect", options.connection_time, "Microseconds to make a connection between nodes", 0, 1e6);
  add("--bandwidth", speeds.network_rate, "Gb/s of a node's adapter", 0.01, 1e6);
  add("--node-bandwidth", speeds.copy_rate, "Gb/s at which a rank copies memory", 0.01, 1e6);
}

Subcommand::Action define_sim(CLI::App& command) {
  const auto options = std::make_shared<SimOptions>();
  sim::Plan& plan = options->plan;
  const CLI::Validator rank_count = from_to(1, most_simulated_ranks);
  command.add_option("-n,--ranks", plan.ranks, "The number of ranks")->required()->check(rank_count);
  command.add_option("--ranks-per-node", plan.ranks_per_node, "Ranks fill one node after the other")
      ->check(rank_count)
      ->capture_default_str();
  command
      .add_option(
          "--topology", options->topology,
          "Sockets x L3 domains in each x cores in each, as in 2x12x8; collectives then use shared memory")
      ->delimiter('x')
      ->expected(3)
      ->allow_extra_args(false)
      ->check(from_to(1, 1024))
      ->excludes("--ranks-per-node");
  const CLI::Option* seed = command.add_option("--seed", plan.seed, "Picks a schedule; 0 is the plain model")
                                ->check(from_to(0, 1e19));
  command.add_option("--seeds", plan.seeds, "Try this many seeds, from 1 or --seed on, until one fails")
      ->check(from_to(1, 1e12));
  std::vector<std::string> fault_names;
  for (const auto& entry : fault_switches(plan)) fault_names.push_back(entry.first);
  command.add_option("--faults", options->faults, "Faults to inject; with all, each seed picks its own")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::IsMember(fault_names));
  command.add_option("--kill", plan.victim, "Kill this rank, at a moment that the seed picks")
      ->check(from_to(0, most_simulated_ranks));
  command
      .add_option("--kills", options->kills, "Kill up to this many ranks, some during the others' recovery")
      ->check(from_to(1, most_simulated_ranks));
  command.add_option("--with-ft", options->fault_tolerance, "With ulfm, the job goes on when ranks die")
      ->check(CLI::IsMember({"ulfm", "mpi", "no"}));
  add_model_options(command, *options);
  command.add_flag("--stats", plan.prints_stats, "Print the simulated time, and what each rank used");
  const CLI::Option* profile =
      command.add_flag("--profile{1}", options->profile,
                       "Print where the time went, or with =FILE.html or =FILE.json write it");
  command.add_option("--trace", options->trace,
                     "Write calls and messages to FILE.json, or a line for each packet to any other file");
  command.add_option("--time-limit", plan.time_limit, "End the job after this many simulated seconds")
      ->check(from_to(1e-9, 1e9));
  command.add_option("--stack", plan.stack_size, "The size of each rank's stack; 8M unless given")
      ->transform(CLI::AsSizeValue(false))
      ->check(from_to(64 * KiB, 64 * GiB));
  command.add_option("program", options->command, "A program built with mpicc, and its arguments")
      ->required();
  command.positionals_at_end();
  return [options, seed, profile] {
    ask_for_profile(*options, static_cast<bool>(*profile));
    if (options->plan.seeds > 0 && !*seed) options->plan.seed = 1;
    return become_simulation(make_plan(*options), options->command);
  };
}

const Subcommand sim_subcommand("sim", "Run a program on a simulated cluster, in one process", define_sim);

}  // namespace
}  // namespace weft::tool
