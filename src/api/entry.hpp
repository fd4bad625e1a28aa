// Guards that every entry point holds. They take the process lock, and record the call's name and call site.
#pragma once

#include "api/state.hpp"

namespace weft::api {

class EntryGuard : NonMovable {
 public:
  EntryGuard(State& state, const char* call, const void* site) : progress_(progress_of(state, call)) {
    progress_.enter(call, site);
  }
  ~EntryGuard() { progress_.leave(); }

 private:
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
