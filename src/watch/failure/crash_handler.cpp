#include "watch/failure/crash_handler.hpp"

#include <fcntl.h>
#include <sys/wait.h>

#include <cerrno>
#include <charconv>
#include <ctime>

#include "watch/report/messages.hpp"

namespace weft::watch {
namespace {

// The launcher ends the job at the first death, so other crashing ranks wait this long for the report.
constexpr unsigned seconds_for_reporter = 3;

std::atomic<const CrashHandler*> current;

// The handler needs a stack of its own, since the crash may be a stack overflow.
void provide_spare_stack() {
  constexpr std::size_t size = 64 * KiB;
  stack_t stack{};
  if (::sigaltstack(nullptr, &stack) != 0 || (stack.ss_flags & SS_DISABLE) == 0) return;
  static auto* const memory = new std::byte[size];  // never freed: the thread may outlive this library
  stack = {.ss_sp = memory, .ss_flags = 0, .ss_size = size};
  ::sigaltstack(&stack, nullptr);
}

// Null stands for SIG_DFL.
using SignalHandler = void (*)(int, siginfo_t*, void*);

void replace_handlers(SignalHandler old, SignalHandler replacement) {
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) {
    struct sigaction action {};
    if (::sigaction(signal, nullptr, &action) != 0 || action.sa_sigaction != old) continue;
    action.sa_sigaction = replacement;
    action.sa_flags = SA_ONSTACK | SA_SIGINFO;
    ::sigfillset(&action.sa_mask);  // a timer signal would cut the handler's waits short
    ::sigaction(signal, &action, nullptr);
  }
}

}  // namespace

CrashHandler::CrashHandler(const StatusPages& pages, int local_index, int status_file, bool launcher_prints)
    : pages_(pages),
      index_(local_index),
      launcher_prints_(launcher_prints),
      tool_(weft_tool()),
      index_text_(std::to_string(local_index)) {
  ::posix_spawn_file_actions_init(&actions_);
  ::posix_spawn_file_actions_adddup2(&actions_, status_file, STDIN_FILENO);
  current = this;
  provide_spare_stack();
  replace_handlers(nullptr, on_crash);
}

CrashHandler::~CrashHandler() {
  replace_handlers(on_crash, nullptr);
  current = nullptr;
  ::posix_spawn_file_actions_destroy(&actions_);
}

void CrashHandler::on_crash(int signal, siginfo_t* cause, void* context) {
  if (const CrashHandler* handler = current) handler->report(*cause, context);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void CrashHandler::report(const siginfo_t& cause, const void* context) const {
  StatusPage& page = pages_[index_];
  // A forked child maps its parent's status page, but is no rank.
  if (page.pid != ::getpid() || (launcher_prints_ && page.has_finalized)) return;
  if (!pages_.claim_reporter()) {
    sigset_t termination{};
    ::sigaddset(&termination, SIGTERM);
    ::pthread_sigmask(SIG_UNBLOCK, &termination, nullptr);
    for (timespec left{seconds_for_reporter, 0}; ::nanosleep(&left, &left) != 0 && errno == EINTR;) continue;
    return;
  }
  page.crash = {cause.si_addr, context, cause.si_code, ::open("/proc/self/mem", O_RDONLY),
                PythonThread::current()};
  std::array<char, 12> number{};
  std::to_chars(number.begin(), number.end(), cause.si_signo);
  const char* command[] = {tool_.c_str(),
                           "crash-report",
                           index_text_.c_str(),
                           number.data(),
                           launcher_prints_ ? "--quiet" : nullptr,
                           nullptr};
  char* no_variables[] = {nullptr};
  pid_t pid = 0;
  if (::posix_spawn(&pid, command[0], &actions_, nullptr, const_cast<char**>(command), no_variables) != 0) {
    pages_[0].has_reporter = false;
    return;
  }
  while (::waitpid(pid, nullptr, 0) < 0 && errno == EINTR) continue;
  pages_[0].has_crash_report = true;
}

}  // namespace weft::watch
