// The bodies of the calls for dynamic processes: spawn, ports and published names.
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "api/body.hpp"
#include "api/state.hpp"
#include "base/text.hpp"
#include "comm/bootstrap_collective.hpp"
#include "comm/dynamic_processes.hpp"

namespace weft::api::calls {
namespace {

// A spawned job may run on after MPI_Finalize, but is ended when this process exits. So an exit handler waits
// for the spawned jobs, and exits with the status of one that failed.
struct WaitForSpawnedJobs final : Subsystem {
  void finalize(State& state) override {
    spawned_jobs = &state.process().dynamic_processes().spawned_jobs;
    std::atexit(run);
  }

  static void run() {
    if (is_forked_child()) return;
    std::fflush(nullptr);
    if (const auto failure = current_state().subsystem<WaitForSpawnedJobs>().spawned_jobs->wait_for_all()) {
      say(failure->message);
      ::_exit(failure->exit_status);
    }
  }

  SpawnedJobs* spawned_jobs = nullptr;
};

struct Parents final : Subsystem {
  Ref<CommObject> object;
};

SpawnCommand read_program(Arg<const char*> command, char** arguments, int count, const Info& info) {
  SpawnCommand program{
      std::string(decode::string(command)), {}, decode::natural({count, "maxprocs"}, ErrorClass::arg)};
  for (; arguments && *arguments; ++arguments) program.arguments.emplace_back(*arguments);
  program.folder = info.get("wdir").value_or("");
  program.search_path = info.get("path").value_or("");
  program.hosts = info.get("host").value_or("");
  return program;
}

// Only the root knows how many processes were asked for, so on failure only its `error_codes` are filled.
void spawn_programs(State& state, FunctionRef<std::vector<SpawnCommand>()> read, int root, CommObject& comm,
                    Out<CommObject> made, int* error_codes) {
  Size requested = 0;
  const auto checked = [&] {
    std::vector<SpawnCommand> programs = read();
    std::erase_if(programs, [](const SpawnCommand& program) { return program.count == 0; });
    for (const SpawnCommand& program : programs) requested += program.count;
    if (requested == 0 || requested > INT_MAX)
      fail(ErrorClass::arg, "cannot spawn {} processes", std::exchange(requested, 0));
    if (error_codes) std::fill_n(error_codes, requested, abi.err_spawn);
    state.subsystem<WaitForSpawnedJobs>();
    return programs;
  };
  const CommunicatorRef children = state.process().dynamic_processes().spawn(comm.intra(), root, checked);
  if (error_codes) std::fill_n(error_codes, children->size(), abi.success);
  made = comm.child(children);
}

double timeout_of(State& state, const Info& info) {
  const std::optional<std::string_view> given = info.get("timeout");
  if (!given) return state.process().settings().port_timeout;
  const std::optional<Size> seconds = parse_integer(*given);
  if (seconds.value_or(-1) < 0)
    fail(ErrorClass::info_value, "timeout is '{}', but must be whole seconds", *given);
  return static_cast<double>(seconds.value_or(0));
}

}  // namespace

void comm_spawn(State& state, Arg<const char*> command, char** arguments, int maxprocs, Arg<Handle> info,
                int root, CommObject& comm, Out<CommObject> made, Arg<int*> error_codes) {
  const auto read = [&] {
    return std::vector{read_program(command, arguments, maxprocs, decode::info(state, info))};
  };
  spawn_programs(state, read, root, comm, made, error_codes.value);
}

void comm_spawn_multiple(State& state, int count, char** commands, char*** arguments,
                         Arg<const int*> maxprocs, Handles infos, int root, CommObject& comm,
                         Out<CommObject> made, Arg<int*> error_codes) {
  const auto read = [&] {
    const std::span<const int> counts =
        decode::array(maxprocs, decode::natural({count, "count"}, ErrorClass::arg));
    if (!commands) reject_null("array_of_commands");
    std::vector<SpawnCommand> programs(count);
    for (int i = 0; i < count; ++i)
      programs[i] = read_program({commands[i], "a command"}, arguments ? arguments[i] : nullptr, counts[i],
                                 decode::info(state, infos[i]));
    return programs;
  };
  spawn_programs(state, read, root, comm, made, error_codes.value);
}

// Every call gives the same handle, until the user frees it.
void comm_get_parent(State& state, Out<CommObject> parent) {
  Ref<CommObject>& object = state.subsystem<Parents>().object;
  if (object && object->user_references() > 0) parent.write(object->handle());
  if (object || !state.process().parents()) return;
  object = make_ref<CommObject>(state.process().parents());
  parent = object;
}

void open_port(State& state, const Info&, OutString name) {
  name = state.process().dynamic_processes().open_port();
}

void close_port(State& state, std::string_view name) { state.process().dynamic_processes().close_port(name); }

void comm_accept(State& state, Arg<const char*> port, Arg<Handle>, int root, CommObject& comm,
                 Out<CommObject> made) {
  const auto read = [&] { return std::string(decode::string(port)); };
  made = comm.child(state.process().dynamic_processes().accept(comm.intra(), root, read));
}

void comm_connect(State& state, Arg<const char*> port, Arg<Handle> info, int root, CommObject& comm,
                  Out<CommObject> made) {
  const auto read = [&] {
    return ConnectArguments{std::string(decode::string(port)), timeout_of(state, decode::info(state, info))};
  };
  made = comm.child(state.process().dynamic_processes().connect(comm.intra(), root, read));
}

void comm_join(State& state, int socket, Out<CommObject> made) {
  const CommunicatorRef joined = state.process().dynamic_processes().join(state.process().self(), socket);
  made = state.self ? state.self->child(joined) : make_ref<CommObject>(joined);
}

// After a barrier, every rank has received all that it is going to receive on `comm`. A spawned job is
// released between two: it has the links then on which it would see its parents die, and none of them has
// left yet.
void comm_disconnect(State& state, InOut<CommObject> comm) {
  if (is_forked_child()) return;
  comm.reject_predefined();
  comm->attached.flush();
  BootstrapCollective ranks = comm->engine->next_bootstrap_collective();
  try {
    ranks.barrier();
    if (!ranks.group()->is_within(state.process().identity().self.job)) {
      state.process().dynamic_processes().spawned_jobs.disconnect(*comm->engine);
      ranks.barrier();
    }
  } catch (const Error& error) {
    if (!error.is_recoverable()) throw;
  }
  comm.free();
}

void publish_name(State& state, std::string_view service, const Info&, std::string_view port) {
  state.process().dynamic_processes().names.publish(service, port);
}

void unpublish_name(State& state, std::string_view service, const Info&, std::string_view port) {
  if (is_forked_child()) return;
  state.process().dynamic_processes().names.unpublish(service, port);
}

void lookup_name(State& state, std::string_view service, const Info&, OutString port) {
  port = state.process().dynamic_processes().names.look_up(service);
}

}  // namespace weft::api::calls
