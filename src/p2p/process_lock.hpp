// The lock that guards all state of a process: a mutex that can be biased towards one thread.
//
// That thread takes a biased lock with two plain loads and a store. The progress thread, which seldom wants
// the lock, pays instead: it removes the bias, and uses membarrier(2) to learn whether the other thread is
// inside. The bias returns when its thread next releases the mutex.
//
// Any further thread of the program takes the mutex, which keeps out only the progress thread. Below
// MPI_THREAD_MULTIPLE that is enough: the program's threads take turns, except in queries that change
// nothing.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>

#include "os/scheduler.hpp"
#include "os/thread_id.hpp"

namespace weft {

class ProcessLock : NonMovable {
 public:
  bool try_lock_biased() {
    const os::ThreadId self = os::this_thread_id();
    if (bias_.load(std::memory_order_relaxed) != self) return false;
    biased_holder_.store(self, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (bias_.load(std::memory_order_acquire) == self) [[likely]]
      return true;
    biased_holder_.store(os::no_thread, std::memory_order_release);
    return false;
  }
  bool try_unlock_biased() {
    if (biased_holder_.load(std::memory_order_relaxed) != os::this_thread_id()) return false;
    biased_holder_.store(os::no_thread, std::memory_order_release);
    return true;
  }

  void lock_mutex() {
    if (!mutex_.try_lock()) lock_contended();
    mutex_holder_.store(os::this_thread_id(), std::memory_order_relaxed);
  }
  void unlock_mutex() {
    mutex_holder_.store(os::no_thread, std::memory_order_relaxed);
    mutex_.unlock();
  }
  bool holds_mutex() const { return mutex_holder_.load(std::memory_order_relaxed) == os::this_thread_id(); }
  // For a thread that polls and does not hold the lock: pauses, and for longer if others want the mutex.
  void give_way() const;
  // Releases the mutex until `condition` is notified or `limit` has passed.
  void wait(std::condition_variable& condition, os::Nanoseconds limit);

  // For the progress thread: takes the mutex and removes the bias. False if another thread is inside.
  bool try_lock_against_bias();

  // Registers for membarrier(2). False if a bias cannot be used in this process. The first call takes
  // milliseconds if the process has several threads, so it is made early if there is only one.
  static bool prepare_bias();
  static void prepare_bias_if_quick();
  // The caller of these two holds the mutex.
  void allow_bias(os::ThreadId thread) {
    if (preferred_ == os::no_thread && !is_bias_forbidden_) preferred_ = thread;
  }
  void restore_bias() {
    if (preferred_ == os::this_thread_id()) bias_.store(preferred_, std::memory_order_relaxed);
  }
  // The caller holds the lock in either way, and then holds the mutex.
  void forbid_bias();

 private:
  static constexpr int most_pauses = 256;  // some microseconds

  void lock_contended();
  void remove_bias();

  std::atomic<os::ThreadId> bias_ = os::no_thread;
  std::atomic<os::ThreadId> biased_holder_ = os::no_thread;  // written only by `preferred_`
  std::atomic<os::ThreadId> mutex_holder_ = os::no_thread;
  os::ThreadId preferred_ = os::no_thread;
  bool is_bias_forbidden_ = false;
  std::atomic<int> contenders_ = 0;
  std::mutex mutex_;
};

}  // namespace weft
