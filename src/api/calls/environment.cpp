// MPI_Init, MPI_Finalize and MPI_Abort, queries about the environment, and MPI_Alloc_mem.
#include <bit>
#include <cstdlib>

#include "api/calls/helpers.hpp"
#include "api/entry.hpp"
#include "base/text.hpp"
#include "bootstrap/job_variables.hpp"
#include "bootstrap/launchers.hpp"
#include "comm/hardware.hpp"
#include "os/exit.hpp"
#include "watch/watchdog.hpp"

namespace weft::api::calls {
namespace {

using Phase = State::WorldPhase;

Ref<CommObject> predefine_comm(State& state, Handle handle, Communicator& engine, const char* name) {
  auto object = make_ref<CommObject>(CommunicatorRef(&engine));
  object->name() = name;
  const std::string_view initial = environment_text(job_variable::initial_errhandler);
  if (initial == "mpi_errors_return" || initial == "mpi_errors_abort")
    object->errhandler = Ref(static_cast<ErrhandlerObject*>(
        state.table(HandleKind::errhandler)
            .find(initial == "mpi_errors_return" ? abi.errors_return : abi.errors_abort)));
  state.table(HandleKind::comm).predefine(handle, object);
  return object;
}

Size requested_alignment(const Info& hints) {
  const Size requested = parse_integer(hints.get("mpi_minimum_memory_alignment").value_or("")).value_or(0);
  return requested > cache_line && std::has_single_bit(static_cast<std::uint64_t>(requested)) ? requested
                                                                                              : cache_line;
}

}  // namespace

int thread_level_for(int required) {
  for (const int level : {abi.thread_single, abi.thread_funneled, abi.thread_serialized})
    if (level >= required) return level;
  return abi.thread_multiple;
}

void init_thread(State& state, int required, int& provided) {
  if (state.world_phase == Phase::initialized) fail(ErrorClass::other, "MPI is initialized already");
  if (state.world_phase == Phase::finalized)
    fail(ErrorClass::other, "MPI cannot be initialized after MPI_Finalize");
  provided = thread_level_for(required);
  state.start_process();
  if (state.endpoint().scheduler.is_simulated()) provided = std::min(provided, abi.thread_funneled);
  if (provided == abi.thread_multiple) state.progress().allow_threads();
  state.thread_level = provided;
  state.main_thread = std::this_thread::get_id();
  state.world = predefine_comm(state, abi.comm_world, state.process().world(), "MPI_COMM_WORLD");
  state.self = predefine_comm(state, abi.comm_self, state.process().self(), "MPI_COMM_SELF");
  decode::object<InfoObject>(state, {abi.info_env, "info"}).info = environment_info(state);
  state.world_phase = Phase::initialized;
  state.process().wait_for_start();
}

void init(State& state) {
  int provided = 0;
  init_thread(state, abi.thread_single, provided);
}

void finalize(State& state) {
  if (is_forked_child()) return state.world_phase.store(Phase::finalized);
  if (state.world_phase == Phase::uninitialized) fail(ErrorClass::other, "MPI_Init has not been called");
  if (state.world_phase == Phase::finalized) fail(ErrorClass::other, "MPI is finalized already");
  // Libraries clean up in these callbacks, and all of MPI must still work there.
  delete_attributes(state, *state.self);
  delete_attributes(state, *state.world);
  for (RequestSlot& slot : state.requests.slots())
    if (slot.use != RequestSlot::Use::none && slot.is_active())
      state.process().watch().note_open_request(slot.work, slot.site);
  if (state.checker) {
    state.process().watch().note_finalizing();  // the checker waits for all ranks
    state.checker->on_finalize();
  }
  state.attached.flush();
  if (state.open_sessions == 0)
    state.end_process();
  else
    state.process().wait_for_job();
  state.table(HandleKind::comm).forget_predefined();
  state.world = state.self = nullptr;
  state.world_phase = Phase::finalized;
}

void initialized(State& state, int& flag) { flag = state.world_phase != Phase::uninitialized; }
void finalized(State& state, int& flag) { flag = state.world_phase == Phase::finalized; }

// Unless it tolerates faults, the whole job ends, whatever the communicator. Signal handlers call this, so it
// then takes no lock and allocates nothing.
void abort(State& state, Arg<Handle> comm, int code) {
  constexpr unsigned seconds_to_end = 10;
  if (!state.is_running() || !state.endpoint().scheduler.is_simulated())
    os::set_exit_deadline(abort_status(code), seconds_to_end);
  if (state.is_running() && state.process().identity().tolerates_faults && comm.value != abi.comm_world) {
    const AnytimeEntryGuard entry(state, "MPI_Abort", nullptr);
    limit_abort(state, static_cast<NamedObject*>(state.table(HandleKind::comm).find(comm.value)), code);
  }
  std::array<char, 80> text;
  char* end = state.is_running()
                  ? fmt::format_to(text.data(), "rank {}", state.process().identity().self.rank)
                  : fmt::format_to(text.data(), "the program");
  abort_job(state, code, {text.data(), fmt::format_to(end, " called MPI_Abort with error code {}", code)});
}

void query_thread(State& state, int& provided) {
  provided = state.world ? state.thread_level : abi.thread_multiple;
}

void is_thread_main(State& state, int& flag) { flag = std::this_thread::get_id() == state.main_thread; }

// Programs that look calls up at run time go by this. Open MPI's header says 3.1, with 4.0's constants.
void get_version(State&, int& version, int& subversion) {
  version = std::max(abi.version, 4);
  subversion = 0;
}

void get_library_version(State&, OutString version) {
  version = fmt::format("Weft {} (MPI 5.0, {} ABI)", WEFT_VERSION, abi.name);
}

void get_processor_name(State& state, OutString name) { name = state.process().identity().host; }

void get_hw_resource_info(State&, Out<InfoObject> resources) {
  Info info;
  for (const HardwareUse& use : describe_hardware()) info.set(use.type, use.is_confined ? "true" : "false");
  resources = make_ref<InfoObject>(std::move(info));
}

double wtick(State&) { return 1.0 / os::second; }

double wtime(State& state) {
  const os::Nanoseconds now =
      state.is_running() ? state.endpoint().scheduler.now() : os::SystemScheduler().now();
  return static_cast<double>(now) * wtick(state);
}

// Plain heap memory. Shared memory would be faster for some transfers, but a forked child would share it too,
// and each block would cost a mapping in every rank that touched it.
void alloc_mem(State&, Size size, const Info& hints, void*& base) {
  if (size < 0) reject_negative("size", size, ErrorClass::arg);
  if (::posix_memalign(&base, requested_alignment(hints), std::max<Size>(size, 1)) != 0)
    fail(ErrorClass::no_mem, "size is {} bytes, which this process cannot get", size);
}

void free_mem(State&, void* base) { std::free(base); }

// The standard gives MPI_Pcontrol no meaning; it exists for profilers to intercept.
void pcontrol(State&, int) {}

}  // namespace weft::api::calls
