#include "launcher/ranks.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <cassert>
#include <cerrno>
#include <csignal>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "bootstrap/job_variables.hpp"
#include "bootstrap/launchers.hpp"
#include "launcher/environment.hpp"
#include "launcher/libraries.hpp"
#include "launcher/network_check.hpp"
#include "launcher/signals.hpp"
#include "launcher/text_files.hpp"

namespace weft::launcher {
namespace {

constexpr int not_runnable_status = 126;
constexpr int not_found_status = 127;

void allow_descriptors_for(int ranks, int readers_of_input) {
  const rlim_t wanted = 5 * rlim_t(ranks) + readers_of_input + 63;
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= wanted) return;
  if (limit.rlim_max < wanted)
    fail(ErrorClass::other, "{} ranks need {} open files, but `ulimit -Hn` is {}", ranks, wanted,
         limit.rlim_max);
  limit.rlim_cur = wanted;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

Ranks::Ranks(const Plan& plan, int node, Link& uplink)
    : plan_(plan), node_(node), uplink_(uplink), processes_(plan.placement.ranks_on(node)) {
  for (int local = 0; local < count(); ++local) processes_[local].rank = plan.placement.rank_at(node, local);
}

std::optional<StartFailure> Ranks::start(PmiServer& server) {
  try {
    const auto reads_input = [&](const Process& process) { return plan_.reads_input(process.rank); };
    allow_descriptors_for(count(),
                          static_cast<int>(std::count_if(processes_.begin(), processes_.end(), reads_input)));
    null_device_ = open_null_device();
    listener_ = os::connect_local(server.listener_name());
    std::map<int, Prepared> programs;
    for (const Process& process : processes_) {
      const auto [entry, is_new] = programs.try_emplace(plan_.program_of(process.rank));
      if (auto failure = is_new ? prepare(plan_.programs[entry->first], server, entry->second) : std::nullopt)
        return failure;
    }
    bind(programs);
    for (int local = 0, entered_for = programs.rbegin()->first; local < count(); ++local) {
      const int program = plan_.program_of(rank_of(local));
      if (std::exchange(entered_for, program) != program && ::chdir(programs[program].folder.c_str()) != 0)
        fail_system("cannot enter the folder '{}'", programs[program].folder);
      start_one(local, plan_.programs[program], programs[program], server);
    }
  } catch (const Error& error) {
    return StartFailure{not_runnable_status, error.message()};
  }
  return std::nullopt;
}

// The ranks inherit the folder. Open MPI runs them in the home folder on a host that lacks mpiexec's.
std::optional<StartFailure> Ranks::enter_folder(const Program& program, Prepared& prepared) {
  std::string& folder = prepared.folder = program.folder.empty() ? plan_.folder : program.folder;
  if (::chdir(folder.c_str()) != 0) {
    const std::string why = errno_text(errno), home(environment_text("HOME"));
    if (!plan_.may_run_at_home || !program.folder.empty() || ::chdir(home.c_str()) != 0)
      return StartFailure{1, fmt::format("cannot enter the folder '{}': {}", folder, why)};
    note(fmt::format("a host has no folder '{}', so its ranks run in '{}'", folder, home));
    folder = home;
  }
  if (!program.folder.empty() || folder != plan_.folder) prepared.environment.set("PWD", folder);
  return std::nullopt;
}

std::optional<StartFailure> Ranks::prepare(const Program& program, const PmiServer& server,
                                           Prepared& prepared) {
  Environment& environment = prepared.environment = environment_for(plan_, program, is_in_slurm_step());
  if (auto failure = enter_folder(program, prepared)) return failure;
  write_preloaded_files(plan_);

  // A relative name that is not found from the program's folder is tried from mpiexec's.
  const std::string& name = program.arguments[0];
  const std::string_view path = environment.get("PATH");
  auto found =
      find_program(name, fmt::format("{}:{}:.", program.search_path, path.empty() ? "/usr/bin:/bin" : path));
  if (!found && !name.starts_with('/')) found = find_program(plan_.folder + "/" + name, "");
  if (!program.preloaded.empty()) found = preloaded_.choose(program, found);
  if (!found) return StartFailure{not_found_status, fmt::format("cannot find the program '{}'", name)};

  choose_libraries(plan_, *found, environment);
  for (std::string& text : drop_unusable_translations(plan_, environment)) note(std::move(text));
  record_origins(plan_.translations, environment);
  environment.set(job_variable::secret, plan_.secret);
  environment.set(job_variable::agent, server.listener_name());
  environment.set(job_variable::agent_descriptor, std::to_string(listener_.get()));
  environment.set(job_variable::host, plan_.hosts[node_]);
  if (plan_.gpus_per_rank >= 0) {
    for (const std::string_view gpu : split(environment.get("CUDA_VISIBLE_DEVICES"), ','))
      prepared.gpus.emplace_back(gpu);
    environment.unset("CUDA_VISIBLE_DEVICES");
  }
  prepared.path = *found;
  prepared.threading = threading_of(*found, environment);
  return std::nullopt;
}

void Ranks::bind(const std::map<int, Prepared>& programs) {
  std::vector<LocalRank> ranks;
  ranks.reserve(processes_.size());
  for (const Process& process : processes_)
    ranks.push_back({process.rank, programs.at(plan_.program_of(process.rank)).threading});
  Bindings bindings =
      bind_ranks(plan_.binding, ranks, os::CpuSet::allowed(),
                 plan_.first_slots.empty() ? std::nullopt : std::optional(plan_.first_slots[node_]));
  bindings_ = std::move(bindings.cpus);
  // A note names no host, so the front end prints one for all the hosts that are alike.
  for (std::string& text : bindings.notes) note(std::move(text));
}

std::string Ranks::gpus_of(int local_rank, const Prepared& prepared) {
  const std::vector<std::string>& listed = prepared.gpus;
  std::vector<std::string> gpus;
  for (int index = local_rank * plan_.gpus_per_rank; std::ssize(gpus) < plan_.gpus_per_rank; ++index)
    gpus.push_back(listed.empty() ? std::to_string(index) : listed[index % listed.size()]);
  if (local_rank == 0 && !listed.empty() && count() * plan_.gpus_per_rank > std::ssize(listed))
    note(fmt::format("-gpus-per-proc {} does not fit: {} ranks share the {} GPUs of CUDA_VISIBLE_DEVICES",
                     plan_.gpus_per_rank, count(), listed.size()));
  return joined(gpus, ",");
}

void Ranks::start_one(int local_rank, const Program& program, const Prepared& prepared, PmiServer& server) {
  Process& process = processes_[local_rank];
  const os::CpuSet* cpus = bindings_.empty() ? nullptr : &bindings_[local_rank];
  const os::Descriptor session = server.open_session(local_rank, cpus);
  std::vector<std::string> own = rank_variables(plan_, prepared.environment, process.rank);
  own.push_back(fmt::format("{}={}", job_variable::rank, process.rank));
  own.push_back(fmt::format("PMI_FD={}", session.get()));
  if (plan_.gpus_per_rank >= 0) own.push_back("CUDA_VISIBLE_DEVICES=" + gpus_of(local_rank, prepared));
  std::vector<const char*> environment = pointers_to(prepared.environment.entries());
  for (const std::string& entry : own) environment.insert(environment.end() - 1, entry.c_str());
  std::vector<const char*> arguments = pointers_to(program.arguments);
  const std::string indexed_name = fmt::format("{}-{}", program.arguments[0], process.rank);
  if (plan_.indexes_argv) arguments[0] = indexed_name.c_str();

  const bool reads_input = plan_.reads_input(process.rank);
  const os::Descriptor input = reads_input && plan_.relays_input ? input_.add_reader() : os::Descriptor();
  const int first = !reads_input ? null_device_.get() : input ? input.get() : STDIN_FILENO;
  Pipe out = open_pipe(), errors = plan_.merges_errors ? Pipe() : open_pipe();
  const int inherited[] = {session.get(), listener_.get()};
  process.pid = spawn({Role::child,
                       prepared.path.c_str(),
                       arguments.data(),
                       environment.data(),
                       {first, out.write_end.get(), (plan_.merges_errors ? out : errors).write_end.get()},
                       inherited,
                       cpus});
  ++running_;
  process.outputs = {std::move(out.read_end), std::move(errors.read_end)};
  for (const os::Descriptor& output : process.outputs)
    if (output) make_nonblocking(output.get());

  if (plan_.reports_bindings)
    note(fmt::format("{} may use CPUs {}", plan_.describe(process.rank),
                     (cpus ? *cpus : os::CpuSet::allowed()).list()));
}

std::optional<int> Ranks::mark_ended(pid_t pid) {
  for (int local = 0; local < count(); ++local) {
    if (processes_[local].pid != pid) continue;
    processes_[local].pid = 0;
    assert(running_ > 0);
    --running_;
    return local;
  }
  return std::nullopt;
}

void Ranks::signal_all(int signal) const {
  for (const Process& process : processes_)
    if (process.pid != 0 && ::kill(-process.pid, signal) != 0) ::kill(process.pid, signal);
}

void Ranks::watch(Poller& poller) {
  input_.watch(poller);
  if (uplink_.is_congested()) return;
  for (Process& process : processes_)
    for (const int stream : {0, 1})
      poller.on_readable(process.outputs[stream].get(),
                         [this, &process, stream] { forward_output(process, stream); });
}

// Forwards one piece. False if there is nothing more to read for now.
bool Ranks::forward_output(Process& process, int stream) {
  os::Descriptor& pipe = process.outputs[stream];
  auto bytes = pipe ? read_some(pipe.get()) : std::nullopt;
  if (!bytes) return false;
  if (bytes->empty()) pipe = {};
  const bool is_open_mpi = STDOUT_FILENO + stream == STDERR_FILENO && shows_open_mpi_failure(*bytes);
  uplink_.send({Kind::output, node_, process.rank, STDOUT_FILENO + stream, std::move(*bytes)});
  if (is_open_mpi && !open_mpi_rank_) open_mpi_rank_ = process.rank;
  return static_cast<bool>(pipe);
}

bool Ranks::has_open_output() const {
  return std::ranges::any_of(processes_,
                             [](const Process& process) { return process.outputs[0] || process.outputs[1]; });
}

void Ranks::forward_pending_errors(int local_rank) { forward_output(processes_[local_rank], 1); }

// The reads are limited, as a pipe holds at most 1 MiB and a process outside the job may write for ever.
void Ranks::forward_remaining_output() {
  for (Process& process : processes_)
    for (const int stream : {0, 1})
      for (int reads = 0; reads < 32 && forward_output(process, stream); ++reads) continue;
}

}  // namespace weft::launcher
