#include "watch/deadlock/thread_inspector.hpp"

#include <linux/futex.h>

#include <set>

#include "base/text.hpp"
#include "os/files.hpp"
#include "os/thread.hpp"

namespace weft::watch {
namespace {

// Shorter waits are common, so they pay for no look at stacks or threads.
constexpr os::Nanoseconds long_wait = 150 * os::millisecond;

bool is_in_private_memory(unsigned long address) {
  const std::string maps = os::read_file("/proc/self/maps").value_or("");
  for (const std::string_view line : split(maps, '\n')) {
    char* rest = nullptr;  // of "START-END rw-p ..."
    const unsigned long start = std::strtoul(line.data(), &rest, 16), end = std::strtoul(rest + 1, &rest, 16);
    if (address >= start && address < end) return rest[2] == 'w' && rest[4] == 'p';
  }
  return false;
}

// A signal handler may call sem_post. Faults need a running thread, and requests to end are no part of the
// program; a timer, a child or another rank may send any other signal.
bool may_be_woken_by_signal() {
  constexpr int harmless[] = {SIGSEGV, SIGBUS, SIGFPE,  SIGILL,  SIGABRT, SIGTRAP, SIGSYS, SIGPIPE,
                              SIGXFSZ, SIGINT, SIGTERM, SIGQUIT, SIGHUP,  SIGXCPU, SIGURG, SIGWINCH};
  for (int signal = 1; signal < NSIG; ++signal)
    if (struct sigaction action{}; std::ranges::count(harmless, signal) == 0 &&
                                   ::sigaction(signal, nullptr, &action) == 0 &&
                                   action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN)
      return true;
  return !os::read_file("/proc/self/timers").value_or("").empty();  // these can send any signal
}

}  // namespace

void ThreadInspector::note_sleep() {
  if (!endpoint_.progress.has_concurrent_callers()) return;
  std::map<std::thread::id, WaitingThread> still_waiting;
  for (const Wait& wait : endpoint_.progress.waits()) {
    if (endpoint_.scheduler.now() - wait.since < long_wait) break;
    still_waiting.insert(waiting_.extract(wait.thread));
    if (wait.thread != std::this_thread::get_id()) continue;
    WaitingThread& own = still_waiting[wait.thread];
    if (own.since != wait.since)
      own = {os::kernel_thread_id(), wait.since, call_stack(loaded_modules(), wait.call.site)};
    own.events = endpoint_.progress.events();
  }
  waiting_ = std::move(still_waiting);
}

const ThreadInspector::WaitingThread* ThreadInspector::thread_of(const Wait& wait) const {
  const auto found = waiting_.find(wait.thread);
  return found != waiting_.end() && found->second.since == wait.since ? &found->second : nullptr;
}

std::string ThreadInspector::stack_of(const Wait& wait, const Modules& modules) const {
  if (const WaitingThread* thread = thread_of(wait)) return thread->stack;
  return wait.thread == std::this_thread::get_id() ? call_stack(modules, wait.call.site)
                                                   : site_of(modules, wait.call.site);
}

bool ThreadInspector::sleeps_on_private_futex(const std::string& task_folder) const {
  const std::string call = os::read_file(task_folder + "/syscall").value_or("");
  unsigned long address = 0, operation = 0, timeout = 0;
  if (long number = 0;
      std::sscanf(call.c_str(), "%ld %lx %lx %*x %lx", &number, &address, &operation, &timeout) != 4 ||
      number != SYS_futex || timeout != 0)
    return false;
  const int command = static_cast<int>(operation) & FUTEX_CMD_MASK;
  // A thread that waits for the process lock, which the caller holds, is about to make an MPI call.
  const bool is_wefts_lock = address - reinterpret_cast<unsigned long>(&endpoint_) < sizeof endpoint_;
  return (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET) && !is_wefts_lock &&
         ((operation & FUTEX_PRIVATE_FLAG) != 0 || is_in_private_memory(address));  // as in pthread_join
}

std::optional<std::uint64_t> ThreadInspector::digest_if_idle() const {
  const List<Wait>& waits = endpoint_.progress.waits();
  std::set<std::string> in_mpi{std::to_string(os::kernel_thread_id())};
  std::size_t wait_count = 0;
  for (const Wait& wait : waits) {
    ++wait_count;
    if (wait.thread == std::this_thread::get_id()) continue;
    // After an event, the thread may be running a task, and in it a function of the program's.
    const WaitingThread* thread = thread_of(wait);
    if (!thread || thread->events != endpoint_.progress.events()) return std::nullopt;
    in_mpi.insert(std::to_string(thread->id));
  }
  if (in_mpi.size() != wait_count) return std::nullopt;
  if (!endpoint_.progress.has_concurrent_callers()) return 0;

  std::vector<std::string> threads = os::list_folder("/proc/self/task");
  if (threads.size() > wait_count && endpoint_.scheduler.now() - waits.back().since < long_wait)
    return std::nullopt;
  std::erase_if(threads, [&](const std::string& id) {
    return !in_mpi.contains(id) &&
           os::read_file("/proc/self/task/" + id + "/comm").value_or("").starts_with(os::thread_prefix);
  });
  if (threads.size() == wait_count) return 0;
  if (threads.size() < wait_count || may_be_woken_by_signal()) return std::nullopt;
  std::uint64_t digest = 0;
  for (const std::string& id : threads) {
    if (in_mpi.contains(id)) continue;
    if (!sleeps_on_private_futex("/proc/self/task/" + id)) return std::nullopt;
    // A thread that has woken and gone to sleep again has a higher count of context switches.
    const std::string status = os::read_file("/proc/self/task/" + id + "/status").value_or("");
    const std::size_t switches = status.find("\nvoluntary_ctxt_switches");
    if (switches == std::string::npos || status.find("\nState:\tS") == std::string::npos) return std::nullopt;
    digest += std::hash<std::string>()(id + status.substr(switches));
  }
  return digest;
}

}  // namespace weft::watch
