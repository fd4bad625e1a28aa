#include "rma/spinlock.hpp"

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.hpp"
#include "os/descriptor.hpp"

namespace weft::rma {
namespace {

// Also true of a process that its parent has not yet reaped, which kill(pid, 0) would call alive.
bool has_exited(std::int32_t pid) {
  const int opened = static_cast<int>(::syscall(SYS_pidfd_open, pid, 0));
  if (opened < 0) return errno == ESRCH;
  const os::Descriptor process(opened);
  pollfd end{opened, POLLIN, 0};
  return ::poll(&end, 1, 0) > 0;
}

}  // namespace

SpinlockUser::SpinlockUser(const Endpoint& endpoint) : endpoint_(endpoint), pid_(::getpid()) {}

// Not the wait loop: this also runs inside a poll, and the holder needs nothing from this process.
void SpinlockUser::wait_for(Spinlock& spinlock) const {
  constexpr int spins = 128;
  constexpr os::Nanoseconds suspicious = 2 * os::second;
  for (os::Nanoseconds since = 0;;) {
    for (int spin = 0; spin < spins; ++spin) {
      if (spinlock.holder.load(std::memory_order_relaxed) == 0 && try_take(spinlock)) return;
      os::relax();
    }
    endpoint_.scheduler.yield();
    if (since == 0) since = endpoint_.scheduler.now();
    if (endpoint_.scheduler.now() - since < suspicious) continue;
    const std::int32_t holder = spinlock.holder.load();
    if (holder != 0 && has_exited(holder) && spinlock.holder.load() == holder)
      fail(ErrorClass::proc_aborted, "process {} of this node died in the middle of an accumulate", holder);
    endpoint_.scheduler.sleep({}, os::millisecond);
  }
}

}  // namespace weft::rma
