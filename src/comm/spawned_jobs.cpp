#include "comm/spawned_jobs.hpp"

#include <fcntl.h>
#include <spawn.h>

#include <algorithm>
#include <cerrno>

#include "base/error.hpp"
#include "comm/communicator.hpp"
#include "os/exit.hpp"
#include "os/files.hpp"
#include "os/local_socket.hpp"
#include "p2p/endpoint.hpp"

namespace weft {
namespace {

constexpr int lifeline_descriptor = 3;

// mpiexec takes ":" as the start of the next program, and strips one backslash from an escaped colon.
std::string escaped(const std::string& argument) {
  const bool is_colon = argument.ends_with(':') && argument.find_first_not_of('\\') == argument.size() - 1;
  return is_colon ? '\\' + argument : argument;
}

std::vector<std::string> launcher_command(std::span<const SpawnCommand> programs, std::string_view family,
                                          int occupied, bool tolerates_faults) {
  std::vector<std::string> words{os::installed_program("mpiexec"), "-x", parent_port_variable};
  words.insert(words.end(), {"-genv", family_variable, std::string(family)});
  words.insert(words.end(), {"--lifeline", std::to_string(lifeline_descriptor)});
  words.insert(words.end(), {"--occupied-slots", std::to_string(occupied)});
  if (tolerates_faults) words.insert(words.end(), {"--with-ft", "ulfm"});
  for (const SpawnCommand& program : programs) {
    if (&program != programs.data()) words.emplace_back(":");
    words.insert(words.end(), {"-n", std::to_string(program.count)});
    if (!program.folder.empty()) words.insert(words.end(), {"-wdir", program.folder});
    if (!program.hosts.empty()) words.insert(words.end(), {"-host", program.hosts});
    words.insert(words.end(), {"-path", program.search_path, "--", escaped(program.command)});
    for (const std::string& argument : program.arguments) words.push_back(escaped(argument));
  }
  return words;
}

std::vector<char*> null_terminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::ranges::transform(strings, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

// The launcher reads no input, and does not inherit the signals that the program blocks.
pid_t start_launcher(std::vector<std::string> words, const std::string& port, int lifeline) {
  // Every user can read a command line, so the port's name, which holds its key, goes in the environment.
  std::vector<std::string> environment{fmt::format("{}={}", parent_port_variable, port)};
  for (char** entry = environ; *entry; ++entry) environment.emplace_back(*entry);
  const std::vector<char*> arguments = null_terminated(words), variables = null_terminated(environment);

  posix_spawn_file_actions_t files;
  ::posix_spawn_file_actions_init(&files);
  ::posix_spawn_file_actions_adddup2(&files, lifeline, lifeline_descriptor);
  ::posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawnattr_t attributes;
  sigset_t none;
  ::sigemptyset(&none);
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setsigmask(&attributes, &none);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

  pid_t launcher = 0;
  const int error =
      ::posix_spawn(&launcher, arguments[0], &files, &attributes, arguments.data(), variables.data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&files);
  if (error != 0) fail(ErrorClass::spawn, "cannot start {}: {}", words[0], errno_text(error));
  return launcher;
}

}  // namespace

bool is_connected_to(const Endpoint& endpoint, JobId job, const Team* except) {
  const auto is_of_job = [job](const Group::Run& run) { return run.first.job == job; };
  for (const Team& team : endpoint.communicators)
    for (const Group* group : {team.group.get(), static_cast<const Communicator&>(team).local_group.get()})
      if (&team != except && std::ranges::any_of(group->runs(), is_of_job)) return true;
  return false;
}

SpawnedJob::SpawnedJob(std::span<const SpawnCommand> programs, const std::string& parent_port,
                       std::string_view family, int occupied, bool tolerates_faults)
    : command_(programs.front().command) {
  auto [ours, theirs] = os::stream_pair();
  launcher_ = start_launcher(launcher_command(programs, family, occupied, tolerates_faults), parent_port,
                             theirs.get());
  lifeline_ = std::move(ours);
}

std::optional<int> SpawnedJob::exit_status(int wait_options) {
  assert(launcher_ > 0);
  if (exit_status_) return exit_status_;
  int status = 0;
  const pid_t ended = ::waitpid(launcher_, &status, wait_options);
  // If the program has reaped the launcher itself, the status is lost and counts as 0.
  if (ended == launcher_ || (ended < 0 && errno == ECHILD)) exit_status_ = os::exit_status_of(status);
  return exit_status_;
}

int SpawnedJob::wait() {
  while (!exit_status(0)) continue;
  return *exit_status_;
}

void SpawnedJob::terminate() {
  lifeline_ = {};
  wait();
}

void SpawnedJob::release() {
  if (lifeline_) os::send_with_descriptor(std::exchange(lifeline_, {}).get(), "+");
}

void SpawnedJobs::disconnect(const Team& comm) {
  for (auto& [job, processes] : jobs_)
    if (!is_connected_to(endpoint_, processes->at(0).job, &comm)) job.release();
}

std::optional<SpawnedJobs::JobFailure> SpawnedJobs::check() {
  jobs_.remove_if([&](auto& entry) {
    const std::optional<int> status = entry.first.exit_status();
    if (status.value_or(0) == 0 || entry.first.is_released()) return status.has_value();
    const JobFailure failure{
        *status, fmt::format("the spawned job '{}' ended with status {}", entry.first.command(), *status)};
    if (!failure_) failure_ = failure;
    if (!connected_failure_ && is_connected_to(endpoint_, entry.second->at(0).job))
      connected_failure_ = failure;
    return true;
  });
  return connected_failure_;
}

std::optional<SpawnedJobs::JobFailure> SpawnedJobs::wait_for_all() {
  for (auto& entry : jobs_) entry.first.wait();
  check();
  return failure_;
}

int SpawnedJobs::count_running_processes() {
  check();
  int count = 0;
  for (const auto& entry : jobs_) count += entry.second->size();
  return count;
}

}  // namespace weft
