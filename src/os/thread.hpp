// Weft's own threads, which must never take a signal that is meant for the program.
#pragma once

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <string>
#include <string_view>
#include <system_error>
#include <thread>
#include <utility>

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
void take_faults_in_this_thread();
// Asks for a short time slice. Since Linux 6.12 that lets this thread, when it wakes, preempt one that
// computes. Before 6.6 a thread that has slept does so anyway.
void ask_for_prompt_wakeups();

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
