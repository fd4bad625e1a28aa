// Takes the place of the program's `main`. The C library's start-up calls that through __libc_start_main,
// which a preloaded library may define.
#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>

#include "bootstrap/pmi_wire.hpp"
#include "os/exit.hpp"
#include "sim/simulation.hpp"

namespace weft::sim {
namespace {

Program::Main program_main = nullptr;
Program::Constructor program_init = nullptr;

// Leaves the environment as the user had it, so that what the program starts is not simulated.
Plan take_plan() {
  const char* digits = std::getenv(plan_variable);
  const std::string bytes = pmi::from_hex(digits ? digits : "");
  Plan plan;
  if (bytes.size() != sizeof plan) fail(ErrorClass::other, "this library is for `weft sim` to load");
  std::memcpy(&plan, bytes.data(), sizeof plan);
  ::unsetenv(plan_variable);
  const char* preloads = std::getenv("LD_PRELOAD");
  if (const char* others = preloads ? std::strchr(preloads, ':') : nullptr)
    ::setenv("LD_PRELOAD", others + 1, 1);
  else
    ::unsetenv("LD_PRELOAD");
  return plan;
}

// One process now needs what all ranks would.
void stay_within_kernel_limits() {
  ::mallopt(M_MMAP_MAX, 0);
  ::mallopt(M_TOP_PAD, 4 * MiB);
  ::mallopt(M_TRIM_THRESHOLD, GiB);
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);
}

[[noreturn]] void run_once(const Plan& plan, const Program& program, bool& ended_by_kill) {
  // Never destroyed: the ranks' fibers cannot be unwound.
  (new Simulation(plan, program, ended_by_kill))->run();
}

int run_in_child(const Plan& plan, const Program& program, bool& ended_by_kill) {
  const pid_t child = ::fork();
  if (child == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    run_once(plan, program, ended_by_kill);
  }
  int status = 0;
  if (child < 0 || ::waitpid(child, &status, 0) < 0) fail_system("cannot run seed {}", plan.seed);
  return os::exit_status_of(status);
}

int try_seeds(Plan plan, const Program& program) {
  void* shared = ::mmap(nullptr, sizeof(bool), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) fail_system("cannot map a page");
  bool& ended_by_kill = *static_cast<bool*>(shared);
  const std::uint64_t first = plan.seed;
  Size kills = 0;
  for (; plan.seed - first < plan.seeds; ++plan.seed) {
    ended_by_kill = false;
    const int status = run_in_child(plan, program, ended_by_kill);
    kills += ended_by_kill;
    if (status == 0 || ended_by_kill) continue;
    say(fmt::format("seed {0} failed{1}; replay it with --seed {0} in place of --seeds", plan.seed,
                    plan.is_unbuffered() ? " (with every fourth seed, no send is buffered)" : ""));
    return status;
  }
  const char* fate =
      plan.tolerates_faults ? "outlived a killed rank" : "ended in the error for a killed rank";
  say(fmt::format("seeds {} to {} passed{}", first, plan.seed - 1,
                  kills > 0 ? fmt::format("; {} of them {}", kills, fate) : ""));
  return 0;
}

// Ends with _exit, because the program's destructors must not run where its constructors have not.
int simulate(int, char** arguments, char**) {
  try {
    const Plan plan = take_plan();
    const Program program(program_main, program_init, arguments);
    if (!program.uses_mpi())
      fail(ErrorClass::other, "{} is not linked with libmpi_abi; weft sim runs programs that mpicc has built",
           program.name());
    for (const std::string& warning : misspelt_settings(environ)) say(warning);
    stay_within_kernel_limits();
    if (plan.seeds > 0) ::_exit(try_seeds(plan, program));
    bool ended_by_kill = false;
    run_once(plan, program, ended_by_kill);
  } catch (const Error& error) {
    say(error.message());
  } catch (const std::bad_alloc&) {
    say("there is not enough memory for so many ranks");
  }
  ::_exit(1);
}

}  // namespace

// Given an `init`, glibc leaves the program's constructors to it. Here each rank runs them.
extern "C" [[gnu::visibility("default")]] int __libc_start_main(Program::Main main, int count,
                                                                char** arguments, Program::Constructor init,
                                                                void (*fini)(), void (*loader_fini)(),
                                                                void* stack_end) {
  program_main = main;
  program_init = init;
  const auto start = reinterpret_cast<decltype(&__libc_start_main)>(::dlsym(RTLD_NEXT, "__libc_start_main"));
  return start(
      simulate, count, arguments, [](int, char**, char**) {}, fini, loader_fini, stack_end);
}

}  // namespace weft::sim
