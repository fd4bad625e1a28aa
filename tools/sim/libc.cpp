// The functions of the C library that must act on one rank, and not on the process that holds them all.
// Outside a rank they call the real ones. exports.map lists them.
#include <dlfcn.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <ctime>

#include "sim/simulation.hpp"

using weft::sim::ChargeScope;
using weft::sim::LibcState;
using weft::sim::Simulation;
namespace os = weft::os;

#define REAL(function) reinterpret_cast<decltype(&function)>(::dlsym(RTLD_NEXT, #function))

extern "C" void* __dso_handle;

namespace {

// False if the caller is no rank.
bool sleep_rank(const timespec& time) {
  constexpr std::time_t longest = 1'000'000'000;  // keeps the clock from overflowing
  Simulation* simulation = Simulation::current();
  if (simulation) simulation->timeline().pause(std::min(time.tv_sec, longest) * os::second + time.tv_nsec);
  return simulation;
}

// Only the program's and Weft's exit handlers belong to a rank; other libraries' clean up state that all
// ranks share. Weft's atexit handlers are told from its static destructors by having no argument.
bool add_exit_handler(void (*function)(void*), void* argument, void* owner) {
  Simulation* simulation = Simulation::current();
  if (!simulation) return false;
  if (owner == &__dso_handle ? argument != nullptr : owner && !simulation->program().contains(owner))
    return false;
  const ChargeScope nobody(nullptr);
  simulation->rank().libc.exit_handlers.push_back({function, argument});
  return true;
}

LibcState::Generators& generators() {
  static LibcState::Generators outside_ranks;
  Simulation* simulation = Simulation::current();
  if (!simulation) return outside_ranks;
  std::unique_ptr<LibcState::Generators>& own = simulation->rank().libc.generators;
  const ChargeScope nobody(nullptr);
  if (!own) own = std::make_unique<LibcState::Generators>();
  return *own;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

void exit(int status) noexcept {
  if (Simulation* simulation = Simulation::current()) simulation->exit_rank(status);
  REAL(exit)(status);
  std::abort();
}

// Tests of recovery code often end a rank in this way.
int raise(int signal) noexcept {
  Simulation* simulation = Simulation::current();
  if (simulation && signal == SIGKILL && simulation->rank().state->is_running())
    simulation->kill_rank("was killed by SIGKILL");
  return REAL(raise)(signal);
}

int __cxa_atexit(void (*function)(void*), void* argument, void* owner) noexcept {
  return add_exit_handler(function, argument, owner) ? 0 : REAL(__cxa_atexit)(function, argument, owner);
}

int __cxa_thread_atexit_impl(void (*function)(void*), void* argument, void* owner) noexcept {
  return add_exit_handler(function, argument, owner)
             ? 0
             : REAL(__cxa_thread_atexit_impl)(function, argument, owner);
}

unsigned sleep(unsigned seconds) { return sleep_rank({seconds, 0}) ? 0 : REAL(sleep)(seconds); }

int usleep(useconds_t time) { return sleep_rank({0, time * os::microsecond}) ? 0 : REAL(usleep)(time); }

int nanosleep(const timespec* time, timespec* left) {
  return sleep_rank(*time) ? 0 : REAL(nanosleep)(time, left);
}

int sched_yield() noexcept { return sleep_rank({0, os::microsecond}) ? 0 : REAL(sched_yield)(); }

void srandom(unsigned seed) noexcept { ::srandom_r(seed, &generators().random); }
void srand(unsigned seed) noexcept { srandom(seed); }

long random() noexcept {
  std::int32_t value = 0;
  ::random_r(&generators().random, &value);
  return value;
}
int rand() noexcept { return static_cast<int>(random()); }

void srand48(long seed) noexcept { ::srand48_r(seed, &generators().rand48); }

double drand48() noexcept {
  double value = 0;
  ::drand48_r(&generators().rand48, &value);
  return value;
}

long lrand48() noexcept {
  long value = 0;
  ::lrand48_r(&generators().rand48, &value);
  return value;
}
}
#pragma GCC visibility pop
