// All sessions, and the world model, share the one Process. A launcher lets a process join its job only
// once, so the Process outlasts the last session and ends when the program does.

#include <strings.h>

#include <cstdlib>

#include "api/calls/helpers.hpp"
#include "api/entry.hpp"
#include "api/objects/session.hpp"
#include "watch/watchdog.hpp"

namespace weft::api::calls {
namespace {

constexpr const char* process_sets[] = {"mpi://WORLD", "mpi://SELF"};
constexpr std::string_view thread_multiple = "MPI_THREAD_MULTIPLE";
constexpr std::string_view thread_levels[] = {"MPI_THREAD_SINGLE", "MPI_THREAD_FUNNELED",
                                              "MPI_THREAD_SERIALIZED", thread_multiple};

std::string_view wanted_thread_level(const Info& info) {
  const std::string_view wanted = info.get("thread_level").value_or(thread_multiple);
  for (const std::string_view level : thread_levels)
    if (level == wanted) return level;
  fail(ErrorClass::arg, "thread_level is '{}', which is not the name of a level such as MPI_THREAD_SINGLE",
       wanted);
}

Ref<const Group> process_set(State& state, std::string_view name) {
  Ref<const Group> group = find_process_set(state, name);
  if (!group) fail(ErrorClass::arg, "there is no process set '{}', only mpi://WORLD and mpi://SELF", name);
  return group;
}

// True while the world model or any session is open.
bool is_in_use(const State& state) {
  return state.open_sessions > 0 || state.world_phase == State::WorldPhase::initialized;
}

struct EndAtExit final : Subsystem {
  EndAtExit() { std::atexit(run); }

  static void run() {
    if (is_forked_child()) return;
    State& state = current_state();
    const AnytimeEntryGuard entry(state, "MPI_Session_finalize", nullptr);
    if (!state.is_running() || is_in_use(state)) return;
    try {
      state.process().leave_without_waiting();
      state.end_process();
    } catch (const Error& error) {
      abort_job(state, 1, error.message());
    }
  }
};

}  // namespace

Ref<const Group> find_process_set(State& state, std::string_view name) {
  const auto is_named = [&](const char* known) {
    return ::strcasecmp(known, std::string(name).c_str()) == 0;
  };
  if (is_named(process_sets[0])) return state.process().world().group;
  if (is_named(process_sets[1])) return state.process().self().group;
  return nullptr;
}

void session_init(State& state, Arg<Handle> info, Arg<Handle> errhandler, Arg<void*> made) {
  const auto session = make_ref<SessionObject>();
  session->errhandler = decode::errhandler_for(state, HandleKind::session, errhandler);
  with_errhandler_of(*session, [&] {
    const Out<SessionObject> output(state, made);
    session->thread_level = wanted_thread_level(decode::info(state, info));
    state.start_process();
    state.process().watch_deaths();
    // Two sessions that are each single-threaded may still be used from different threads.
    if (session->thread_level == thread_multiple || is_in_use(state)) state.progress().allow_threads();
    state.subsystem<EndAtExit>();
    state.process().watch().allow_early_exits();
    ++state.open_sessions;
    output = session;
  });
}

void session_finalize(State& state, InOut<SessionObject> session) {
  if (is_forked_child()) return;
  session->attached.flush();
  session.free();
  --state.open_sessions;
  if (!is_in_use(state)) state.messenger().drain();
}

void session_get_info(State&, SessionObject& session, Out<InfoObject> info) {
  Info used;
  used.set("thread_level", session.thread_level);
  used.set("mpi_memory_alloc_kinds", memory_kinds);
  info = make_ref<InfoObject>(std::move(used));
}

void session_get_num_psets(State&, SessionObject&, const Info&, int& count) {
  count = std::size(process_sets);
}

void session_get_nth_pset(State&, SessionObject&, const Info&, int n, int& length, Arg<char*> name) {
  if (n < 0 || n >= std::ssize(process_sets))
    fail(ErrorClass::arg, "n is {}, but there are {} process sets", n, std::size(process_sets));
  copy_and_measure(process_sets[n], name, length);
}

void session_get_pset_info(State& state, SessionObject&, std::string_view name, Out<InfoObject> info) {
  Info facts;
  facts.set("mpi_size", std::to_string(process_set(state, name)->size()));
  info = make_ref<InfoObject>(std::move(facts));
}

void group_from_session_pset(State& state, SessionObject& session, std::string_view name,
                             Out<GroupObject> group) {
  output_group(group, process_set(state, name), Ref<BsendScope>(&session));
}

}  // namespace weft::api::calls
