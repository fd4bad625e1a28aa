#include "os/guarded_mapping.hpp"

#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <mutex>

#include "base/error.hpp"

namespace weft::os {
namespace {

// Bounds what a file adds to the address space and the resident size.
constexpr Size mapped_window_size = 32 * MiB;
constexpr Size mapped_window_alignment = 2 * MiB;
constexpr int populate_write = 23;  // MADV_POPULATE_WRITE, since Linux 5.14

// A signal's action belongs to the whole process, so its state does too. `mutex` admits one BusErrorGuard.
struct {
  std::mutex mutex;
  std::atomic<std::byte*> start, end;
  std::atomic<bool> has_faulted;
  struct sigaction programs_action;
} guarded;

// Puts anonymous pages in place of the guarded ones, so that the stores run to their end and change nothing.
void on_bus_error(int signal, siginfo_t* cause, void*) {
  const int saved_errno = errno;
  const bool is_fault = cause->si_code > 0;
  std::byte *const start = guarded.start, *const end = guarded.end;
  if (is_fault && cause->si_addr >= start && cause->si_addr < end &&
      ::mmap(start, end - start, PROT_READ | PROT_WRITE,
             MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED) {
    guarded.has_faulted = true;
  } else {
    // A fault happens again on return, but a signal that was sent must be raised again.
    ::sigaction(signal, &guarded.programs_action, nullptr);
    if (!is_fault) ::raise(signal);
  }
  errno = saved_errno;
}

class BusErrorGuard : NonMovable {
 public:
  BusErrorGuard(std::byte* start, std::byte* end) {
    guarded.start = start;
    guarded.end = end;
    guarded.has_faulted = false;
    struct sigaction own = {}, found = {};
    own.sa_sigaction = on_bus_error;
    own.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
    // Another thread may have saved this handler during an earlier guard, and put it back since.
    ::sigaction(SIGBUS, nullptr, &found);
    if (found.sa_sigaction != on_bus_error) guarded.programs_action = found;
    ::sigaction(SIGBUS, &own, nullptr);
    // A fault whose signal is blocked ends the process.
    sigset_t bus_error;
    ::sigemptyset(&bus_error);
    ::sigaddset(&bus_error, SIGBUS);
    ::pthread_sigmask(SIG_UNBLOCK, &bus_error, &mask_);
  }

  ~BusErrorGuard() {
    if (::sigismember(&mask_, SIGBUS)) ::pthread_sigmask(SIG_SETMASK, &mask_, nullptr);
    struct sigaction found {};
    ::sigaction(SIGBUS, &guarded.programs_action, &found);
    // An action that another thread has set meanwhile stays.
    if (found.sa_sigaction != on_bus_error) ::sigaction(SIGBUS, &found, nullptr);
    guarded.end = nullptr;
  }

 private:
  sigset_t mask_{};
};

}  // namespace

bool GuardedMapping::try_map(int descriptor, Size first, Size end) try {
  if (first >= origin_ && end <= origin_ + window_.size()) return true;
  window_ = {};
  populated_.reset();
  origin_ = first - first % mapped_window_alignment;
  if (end > origin_ + mapped_window_size) return false;
  window_ = Mapping(descriptor, origin_, mapped_window_size);
  return true;
} catch (const Error&) {
  return false;
}

bool GuardedMapping::try_store(int descriptor, Size first, Size end, Size runs,
                               FunctionRef<void(std::byte*)> store) {
  const std::lock_guard lock(guarded.mutex);
  if (!try_map(descriptor, first, end)) return false;
  // Only a window that is known to have no anonymous pages is kept, also if `store` throws.
  Mapping window = std::move(window_);
  std::byte* const start = window.data() + (first - origin_);
  const Size lead = first % page_size();
  const Size last_part = (end - 1 - origin_) * std::ssize(populated_) / mapped_window_size;
  // With a run for each page, one call costs less than their faults. If it fails, the faults follow.
  if ((end - first) / runs <= page_size() && !populated_[last_part])
    ::madvise(start - lead, lead + end - first, populate_write);
  populated_.set(last_part);
  const BusErrorGuard guard(start - lead, start + (end - first));
  store(start);
  if (guarded.has_faulted) return false;
  window_ = std::move(window);
  return true;
}

}  // namespace weft::os
