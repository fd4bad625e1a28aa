// One iteration of an event loop: register descriptors and timers with handlers, then call wait().
#pragma once

#include <poll.h>

#include <functional>
#include <limits>
#include <vector>

#include "os/scheduler.hpp"

namespace weft::launcher {

using os::Nanoseconds;
inline constexpr Nanoseconds never = std::numeric_limits<Nanoseconds>::max();

inline Nanoseconds now() { return os::SystemScheduler().now(); }
inline Nanoseconds from_now(double seconds) { return now() + static_cast<Nanoseconds>(seconds * 1e9); }

// A handler may find that an earlier handler of the same wait() has closed its descriptor.
class Poller {
 public:
  using Handler = std::function<void()>;

  // A negative descriptor is never ready.
  void on_readable(int descriptor, Handler handler) { add(descriptor, POLLIN, std::move(handler)); }
  void on_writable(int descriptor, Handler handler) { add(descriptor, POLLOUT, std::move(handler)); }
  void at(Nanoseconds time, Handler handler);

  // Blocks until something is due, runs its handlers, and clears all registrations.
  void wait();

 private:
  struct Timer {
    Nanoseconds time;
    Handler handler;
  };

  void add(int descriptor, short events, Handler handler);

  std::vector<pollfd> descriptors_;
  std::vector<Handler> handlers_;
  std::vector<Timer> timers_;
};

void make_nonblocking(int descriptor);

}  // namespace weft::launcher
