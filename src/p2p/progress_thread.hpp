// The thread that moves operations on while the program computes. See docs/internals/progress.md.
//
// A call that leaves an operation pending sets a timer. When that expires, and the program has stopped
// polling, the thread takes the process lock and polls until the work is done or the program polls again. The
// timer's delay doubles each time, so that a program which soon waits by itself is seldom interrupted. It
// falls to the shortest when the thread has been of use during a long computation.
#pragma once

#include <atomic>
#include <cfenv>
#include <thread>

#include "os/descriptor.hpp"
#include "os/scheduler.hpp"
#include "os/thread_id.hpp"

namespace weft {

class Endpoint;
class Peer;
class Progress;

// All calls are made under the process lock.
class ProgressThread : NonMovable {
 public:
  explicit ProgressThread(Endpoint& endpoint);

  // The current call leaves an operation pending. The first such call starts the thread.
  void expect_work() noexcept {
    if (!is_timer_set_) [[unlikely]]
      if (!is_disabled_) start_or_warn();
  }
  // The thread is to compute as the caller would, so that a reduction gives the same bits on both.
  void adopt_floating_point_mode() { ::fegetmode(&floating_point_mode_); }

  // While one lives, peers may need this process at any time, as the target of a window is needed.
  class Server : NonMovable {
   public:
    explicit Server(ProgressThread& thread);
    ~Server() { --thread_.servers_; }

   private:
    ProgressThread& thread_;
  };

  // True from when the thread has taken over from the program until it has given up.
  bool is_serving() const { return is_serving_; }
  bool is_this_thread() const { return is_serving_ && id_ == os::this_thread_id(); }

  // For a message of a rendezvous or of flow control that comes while the thread serves.
  void on_message(const Peer& from);

  void stop();
  // In the child of a fork, which does not have the thread.
  void forget();

 private:
  friend class Progress;

  void on_call();
  void on_last_wait_ended() {
    if (std::exchange(is_parked_for_wait_, false)) start();
  }

  void start();
  void start_or_warn() noexcept;
  void set_timer(os::Nanoseconds delay);
  os::Nanoseconds longest_delay() const;
  bool has_work() const;
  void run(os::ThreadId program_thread);
  void on_timer();
  void serve();
  void show_serving(bool is_serving) const;

  bool is_timer_set_ = false;
  bool is_disabled_ = false;
  bool is_parked_for_wait_ = false;
  bool is_serving_ = false;
  bool has_new_work_ = false;  // which the thread, asleep on the transports, may not notice
  bool has_helped_ = false;
  bool is_looking_again_ = false;  // to see whether the program still polls; only the thread uses this
  std::atomic<bool> is_stopping_ = false;
  std::atomic<int> servers_ = 0;
  std::atomic<os::Nanoseconds> delay_;
  std::atomic<int> program_cpu_ = -1;  // where the program last made a call that concerned this thread
  os::Nanoseconds took_over_at_ = 0;
  std::uint64_t seen_polls_ = 0, needless_events_ = 0;
  femode_t floating_point_mode_{};
  Endpoint& endpoint_;
  Progress& progress_;
  os::Descriptor timer_;
  os::ThreadId id_ = os::no_thread;
  std::thread thread_;
};

}  // namespace weft
