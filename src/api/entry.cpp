#include "api/entry.hpp"

#include "api/errors.hpp"

namespace weft::api {

void EntryGuard::refuse(State& state, const char* call) {
  if (const std::string mix = describe_mixed_abis(); !mix.empty()) say(mix);
  const char* when = state.owned_process_ ? "after MPI_Finalize" : "before MPI_Init";
  char line[100];
  abort_job(state, 1, {line, fmt::format_to_n(line, sizeof line, "{} was called {}", call, when).out});
}

void EntryGuard::enter_with(const Call& call, const char* row, std::span<const Word> arguments) noexcept {
  State& state = current_state();
  state.progress().enter(call.name, call.site);
  if (Checker* checker = checker_of(state)) checker->on_enter(call, row, arguments);
}

void EntryGuard::leave_slowly(Progress& progress) noexcept {
  if (Checker* checker = checker_of(current_state())) checker->on_leave();
  progress.leave();
}

AnytimeEntryGuard::AnytimeEntryGuard(State& state, const char* call, const void* site) : state_(state) {
  if (!state.is_running()) {
    state.idle_mutex_.lock();
    if (!state.is_running()) return;
    state.idle_mutex_.unlock();  // another thread started the process meanwhile
  }
  progress_ = &state.progress();
  progress_->enter(call, site);
}

AnytimeEntryGuard::~AnytimeEntryGuard() {
  if (progress_) {
    progress_->leave();
    return;
  }
  if (std::exchange(state_.holds_new_process_, false)) state_.owned_process_->progress().leave();
  state_.idle_mutex_.unlock();
}

}  // namespace weft::api
