// Weft's own threads, which must never take a signal that is meant for the program.
#pragma once

#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <string_view>
#include <system_error>
#include <thread>

#include "base/error.hpp"
#include "base/types.hpp"

namespace weft::os {

// The prefix of Weft's thread names. The program's threads default to its file name, which has no slash.
inline constexpr std::string_view thread_prefix = "weft/";

// The kernel's number for this thread. gettid() needs glibc 2.30.
inline pid_t kernel_thread_id() { return static_cast<pid_t>(::syscall(SYS_gettid)); }

// Blocks all signals in this thread. Threads that start meanwhile keep that mask, and no call gets EINTR.
class SignalsBlocked : NonMovable {
 public:
  SignalsBlocked() {
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  ~SignalsBlocked() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

// For a thread that touches the program's buffers. A fault in a thread that blocks its signal kills the
// process without any handler, and so without a report.
inline void take_faults_in_this_thread() {
  sigset_t faults;
  ::sigemptyset(&faults);
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) ::sigaddset(&faults, signal);
  ::pthread_sigmask(SIG_UNBLOCK, &faults, nullptr);
}

// Asks for a short time slice. Since Linux 6.12 that lets this thread, when it wakes, preempt one that
// computes. Before 6.6 a thread that has slept does so anyway.
inline void ask_for_prompt_wakeups() {
  // struct sched_attr of sched_setattr(2), for which glibc has no declaration before 2.41.
  struct {
    std::uint32_t size, policy;
    std::uint64_t flags;
    std::int32_t nice;
    std::uint32_t priority;
    std::uint64_t runtime, deadline, period;
  } attributes{};
  if (::syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
      attributes.policy != SCHED_OTHER)
    return;
  attributes.runtime = 600'000;  // nanoseconds: below every default, yet enough for a large copy
  ::syscall(SYS_sched_setattr, 0, &attributes, 0);
}

// `name` has at most 10 characters, and `body` lets no exception out.
template <class Body>
std::thread start_background_thread(const char* name, Body body) try {
  const SignalsBlocked inherited;
  return std::thread([full_name = std::string(thread_prefix) + name, run = std::move(body)] {
    ::pthread_setname_np(::pthread_self(), full_name.c_str());
    run();
  });
} catch (const std::system_error& error) {
  fail(ErrorClass::no_mem, "cannot start the thread {}{}: {}; see `ulimit -u` and `ulimit -v`", thread_prefix,
       name, error.what());
}

}  // namespace weft::os
