#include "api/state.hpp"

#include <cxxabi.h>

#include <cerrno>

#include "api/checker.hpp"
#include "api/objects/group.hpp"
#include "api/objects/message.hpp"
#include "api/tool_interface.hpp"
#include "watch/watchdog.hpp"

extern "C" void* __dso_handle;

namespace weft::api {
namespace {

template <std::size_t... kinds>
std::array<HandleTable, handle_kind_count> make_tables(std::index_sequence<kinds...>) {
  return {HandleTable(static_cast<HandleKind>(kinds))...};
}

// Every rank would report the same bad setting, so the error goes through the launcher, which prints it once.
Settings read_settings() {
  try {
    return Settings::read(environ);
  } catch (const Error& error) {
    join_job(Settings::defaults())->abort(1, error.message());
    throw;
  }
}

std::unique_ptr<Process> join_launched_job() {
  watch_for_forks();
  Settings settings = read_settings();
  std::unique_ptr<Bootstrap> bootstrap = join_job(settings);
  if (bootstrap->identity().self.rank == 0) {
    for (const std::string& warning : misspelt_settings(environ)) say(warning);
    // Only a warning, since the program may never call the library that was built for the other ABI.
    if (const std::string mix = describe_mixed_abis(); !mix.empty()) say(mix);
  }
  static auto* const scheduler = new os::SystemScheduler;
  return std::make_unique<Process>(std::move(settings), std::move(bootstrap), *scheduler);
}

int exit_status = 0;

// glibc passes the exit status to __cxa_atexit handlers as a second argument.
void remember_exit_status() {
  void (*const remember)(void*, int) = [](void*, int status) { exit_status = status; };
  __cxxabiv1::__cxa_atexit(reinterpret_cast<void (*)(void*)>(reinterpret_cast<void (*)()>(remember)), nullptr,
                           &__dso_handle);
}

// Runs after the program's exit handlers and destructors, any of which may call MPI_Finalize.
[[gnu::destructor]] void notice_early_exit() {
  State& state = current_state();
  if (state.world_phase == State::WorldPhase::initialized) state.process().watch().on_early_exit(exit_status);
}

[[noreturn]] void exit_without_memory() {
  say("out of memory while starting the MPI library");
  ::_exit(1);
}

// Runs at load time, before Weft's private C++ runtime has allocated its emergency pool for exceptions, so a
// failed `new` cannot throw yet. If the pool cannot be allocated either, a later throw calls std::terminate.
State* make_state() {
  static const std::terminate_handler terminate = std::set_terminate([] {
    if (errno == ENOMEM && !std::current_exception()) exit_without_memory();
    terminate();
  });
  const std::new_handler usual = std::set_new_handler(exit_without_memory);
  State* state = new State;
  std::set_new_handler(usual);
  return state;
}

}  // namespace

// Never destroyed, because programs call MPI from exit handlers and destructors.
State* running_state = make_state();

State::State(ProcessFactory make_process)
    : make_process_(make_process ? make_process : join_launched_job),
      tables_(make_tables(std::make_index_sequence<handle_kind_count>())) {
  HandleTable& handlers = table(HandleKind::errhandler);
  for (const Handle handle : {abi.errors_are_fatal, abi.errors_abort, abi.errors_return})
    handlers.predefine(handle, make_ref<ErrhandlerObject>());
  default_file.retain();  // it is a member, which no Ref may delete
  default_file.errhandler = Ref(static_cast<ErrhandlerObject*>(handlers.find(abi.errors_return)));
  table(HandleKind::group).predefine(abi.group_empty, make_ref<GroupObject>(make_ref<Group>(), nullptr));
  table(HandleKind::message).predefine(abi.message_no_proc, make_ref<MessageObject>());
  table(HandleKind::info).predefine(abi.info_env, make_ref<InfoObject>());
}

void State::start_process() {
  if (is_running()) return;
  if (owned_process_)
    owned_process_->resume();
  else
    owned_process_ = make_process_();
  owned_process_->progress().enter("MPI_Init", nullptr);
  if (tools_of(*this).wants_threads) owned_process_->progress().allow_threads();
  if (!owned_process_->bootstrap().is_supervised()) remember_exit_status();
  holds_new_process_ = true;
  main_thread = std::this_thread::get_id();
  process_ = owned_process_.get();
  if (process().settings().check) start_checker(*this);
}

void State::end_process() {
  attached.flush();
  for (std::size_t i = subsystems_.size(); i-- > 0;) subsystems_[i].second->finalize(*this);
  process().finalize();
  process_ = nullptr;
}

Subsystem* State::find_subsystem(const void* identity) {
  for (const auto& known : subsystems_)
    if (known.first == identity) return known.second.get();
  return nullptr;
}

Subsystem& State::add_subsystem(const void* identity, std::unique_ptr<Subsystem> made) {
  return *subsystems_.emplace_back(identity, std::move(made)).second;
}

}  // namespace weft::api
