#include "launcher/ranks.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <cassert>
#include <cerrno>
#include <csignal>
#include <utility>

#include "base/error.hpp"
#include "bootstrap/job_variables.hpp"
#include "launcher/environment.hpp"
#include "launcher/libraries.hpp"
#include "launcher/signals.hpp"

namespace weft::launcher {
namespace {

constexpr int not_runnable_status = 126;
constexpr int not_found_status = 127;

void allow_descriptors_for(int ranks) {
  const rlim_t wanted = 5 * rlim_t(ranks) + 64;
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
    allow_descriptors_for(count());
    bindings_ = bind_ranks(plan_, count(), os::CpuSet::allowed());
    null_device_ = open_null_device();
    listener_ = os::connect_local(server.listener_name());
    Prepared prepared;
    for (int local = 0, prepared_for = -1; local < count(); ++local) {
      const int program = plan_.program_of(rank_of(local));
      if (std::exchange(prepared_for, program) != program)
        if (auto failure = prepare(plan_.programs[program], server, prepared)) return failure;
      start_one(local, prepared, server);
    }
  } catch (const Error& error) {
    return StartFailure{not_runnable_status, error.message()};
  }
  return std::nullopt;
}

// Enters the program's folder, which its ranks then inherit.
std::optional<StartFailure> Ranks::prepare(const Program& program, const PmiServer& server,
                                           Prepared& prepared) {
  Environment environment = environment_for(plan_, program, is_in_slurm_step());
  const std::string& folder = program.folder.empty() ? plan_.folder : program.folder;
  if (::chdir(folder.c_str()) != 0)
    return StartFailure{1, fmt::format("cannot enter the folder '{}': {}", folder, errno_text(errno))};
  if (!program.folder.empty()) environment.set("PWD", folder);

  // A relative name that is not found from the program's folder is tried from mpiexec's.
  const std::string& name = program.arguments[0];
  const std::string_view path = environment.get("PATH");
  auto found =
      find_program(name, fmt::format("{}:{}:.", program.search_path, path.empty() ? "/usr/bin:/bin" : path));
  if (!found && !name.starts_with('/')) found = find_program(plan_.folder + "/" + name, "");
  if (!found) return StartFailure{not_found_status, fmt::format("cannot find the program '{}'", name)};

  choose_libraries(plan_, *found, environment);
  environment.set(job_variable::secret, plan_.secret);
  environment.set(job_variable::agent, server.listener_name());
  environment.set(job_variable::agent_descriptor, std::to_string(listener_.get()));
  environment.set("PMI_SIZE", std::to_string(plan_.placement.rank_count()));
  environment.set("MPI_LOCALNRANKS", std::to_string(count()));
  prepared = {*found, pointers_to(program.arguments), environment.entries()};
  return std::nullopt;
}

void Ranks::start_one(int local_rank, const Prepared& prepared, PmiServer& server) {
  Process& process = processes_[local_rank];
  const os::CpuSet* cpus = bindings_.empty() ? nullptr : &bindings_[local_rank];
  const os::Descriptor session = server.open_session(local_rank, cpus);
  const std::string own[] = {
      fmt::format("{}={}", job_variable::rank, process.rank), fmt::format("PMI_RANK={}", process.rank),
      fmt::format("PMI_FD={}", session.get()), fmt::format("MPI_LOCALRANKID={}", local_rank)};
  std::vector<const char*> environment = pointers_to(prepared.environment);
  for (const std::string& entry : own) environment.insert(environment.end() - 1, entry.c_str());

  const os::Descriptor input = process.rank == 0 ? open_input() : os::Descriptor();
  const int first = process.rank != 0 ? null_device_.get() : input ? input.get() : STDIN_FILENO;
  Pipe out = open_pipe(), errors = open_pipe();
  const int inherited[] = {session.get(), listener_.get()};
  process.pid = spawn({Role::child,
                       prepared.path.c_str(),
                       prepared.arguments.data(),
                       environment.data(),
                       {first, out.write_end.get(), errors.write_end.get()},
                       inherited,
                       cpus});
  ++running_;
  process.outputs = {std::move(out.read_end), std::move(errors.read_end)};
  for (const os::Descriptor& output : process.outputs) make_nonblocking(output.get());

  if (plan_.reports_bindings)
    uplink_.send({.kind = Kind::note,
                  .data = fmt::format("{} may use CPUs {}", plan_.describe(process.rank),
                                      (cpus ? *cpus : os::CpuSet::allowed()).list())});
}

os::Descriptor Ranks::open_input() {
  if (!plan_.relays_input) return {};
  Pipe pipe = open_pipe();
  input_ = std::move(pipe.write_end);
  make_nonblocking(input_.get());
  return std::move(pipe.read_end);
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
  if (!unwritten_input_.empty()) poller.on_writable(input_.get(), [this] { write_input(); });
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

void Ranks::give_input(std::string bytes) {
  if (bytes.empty()) input_ = {};
  unwritten_input_ = std::move(bytes);
}

void Ranks::write_input() {
  const ssize_t written = ::write(input_.get(), unwritten_input_.data(), unwritten_input_.size());
  if (written < 0) {
    if (errno != EAGAIN && errno != EINTR)
      input_ = {};  // rank 0 has closed its input, so no more is requested
    return;
  }
  unwritten_input_.erase(0, written);
  if (unwritten_input_.empty()) uplink_.send({Kind::input_taken, node_});
}

}  // namespace weft::launcher
