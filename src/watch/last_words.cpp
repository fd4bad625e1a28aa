#include "watch/last_words.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <charconv>
#include <csignal>

#include "watch/reports.hpp"

namespace weft::watch {
namespace {

// The launcher ends the job at the first death, so other ranks that crash leave the speaker this long.
constexpr unsigned seconds_for_speaker = 3;

std::atomic<const LastWords*> current;

// A stack that has overflowed has no room for a handler.
void provide_spare_stack() {
  constexpr std::size_t size = 64 * KiB;
  stack_t stack{};
  if (::sigaltstack(nullptr, &stack) != 0 || (stack.ss_flags & SS_DISABLE) == 0) return;
  static auto* const memory = new std::byte[size];  // the thread keeps it, also beyond this library
  stack = {.ss_sp = memory, .ss_flags = 0, .ss_size = size};
  ::sigaltstack(&stack, nullptr);
}

void replace_handlers(sighandler_t old, sighandler_t replacement) {
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) {
    struct sigaction action {};
    if (::sigaction(signal, nullptr, &action) != 0 || action.sa_handler != old) continue;
    action.sa_handler = replacement;
    action.sa_flags = SA_ONSTACK;
    ::sigaction(signal, &action, nullptr);
  }
}

}  // namespace

LastWords::LastWords(const Pages& pages, int local_index, int status_file)
    : pages_(pages), index_(local_index), tool_(weft_tool()), index_text_(std::to_string(local_index)) {
  ::posix_spawn_file_actions_init(&actions_);
  ::posix_spawn_file_actions_adddup2(&actions_, status_file, STDIN_FILENO);
  current = this;
  provide_spare_stack();
  replace_handlers(SIG_DFL, on_crash);
}

LastWords::~LastWords() {
  replace_handlers(on_crash, SIG_DFL);
  current = nullptr;
  ::posix_spawn_file_actions_destroy(&actions_);
}

void LastWords::on_crash(int signal) {
  if (const LastWords* words = current) words->speak(signal);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void LastWords::speak(int signal) const {
  // A forked child shares the page, but has no place in the job.
  if (pages_[index_].pid != ::getpid()) return;
  if (!pages_.claim_floor()) {
    ::sleep(seconds_for_speaker);
    return;
  }
  std::array<char, 12> number{};
  std::to_chars(number.begin(), number.end(), signal);
  const char* command[] = {tool_.c_str(), "obituary", index_text_.c_str(), number.data(), nullptr};
  char* no_variables[] = {nullptr};
  pid_t pid = 0;
  if (::posix_spawn(&pid, command[0], &actions_, nullptr, const_cast<char**>(command), no_variables) != 0) {
    pages_[0].has_speaker = false;
    return;
  }
  while (::waitpid(pid, nullptr, 0) < 0 && errno == EINTR) continue;
  pages_[0].has_last_words = true;
}

}  // namespace weft::watch
