// Guards that every entry point holds. They take the process lock, and record the call's name and call site.
#pragma once

#include "api/checker.hpp"

namespace weft::api {

class EntryGuard : NonMovable {
 public:
  // The caller must go on with try_enter, and if that fails with enter_slowly.
  EntryGuard(State& state, const char* call) : progress_(progress_of(state, call)) {}
  ~EntryGuard() {
    if (!progress_.try_leave()) [[unlikely]]
      leave_slowly(progress_);
  }

  bool try_enter(const char* call, const void* site) const { return progress_.try_enter(call, site); }
  // Only this branch touches `row` and the arguments, which are for the Checker. It is not inlined, so that
  // the entry point's own frame holds no array.
  template <class... Words>
  [[gnu::noinline]] static void enter_slowly(const char* call, const void* site, const char* row,
                                             Words... arguments) noexcept {
    enter_with({call, site}, row, std::array<Word, sizeof...(Words)>{arguments...});
  }

 private:
  static void enter_with(const Call& call, const char* row, std::span<const Word> arguments) noexcept;
  static void leave_slowly(Progress& progress) noexcept;
  [[noreturn, gnu::cold]] static void refuse(State& state, const char* call);

  static Progress& progress_of(State& state, const char* call) {
    Process* process = state.process_.load(std::memory_order_acquire);
    if (!process) [[unlikely]]
      refuse(state, call);
    return process->progress();
  }

  Progress& progress_;
};

// For the calls that are allowed before MPI_Init and after MPI_Finalize.
class AnytimeEntryGuard : NonMovable {
 public:
  AnytimeEntryGuard(State& state, const char* call, const void* site);
  ~AnytimeEntryGuard();

 private:
  State& state_;
  Progress* progress_ = nullptr;
};

}  // namespace weft::api
