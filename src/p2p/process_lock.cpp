#include "p2p/process_lock.hpp"

#include <dlfcn.h>
#include <linux/membarrier.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <thread>

namespace weft {

// A call holds the mutex for far less time than sleeping and waking would take. The pauses double, so that
// the holder can make several calls while the process's state is in its cache.
void ProcessLock::lock_contended() {
  contenders_.fetch_add(1, std::memory_order_relaxed);
  bool is_locked = false;
  for (int pauses = 1; !is_locked && pauses <= most_pauses; pauses *= 2) {
    for (int i = 0; i < pauses; ++i) os::relax();
    is_locked = mutex_holder_.load(std::memory_order_relaxed) == os::no_thread && mutex_.try_lock();
  }
  if (!is_locked) mutex_.lock();
  contenders_.fetch_add(-1, std::memory_order_relaxed);
}

void ProcessLock::give_way() const {
  os::relax();
  for (int i = 0; i < most_pauses && contenders_.load(std::memory_order_relaxed) > 0; ++i) os::relax();
}

void ProcessLock::wait(std::condition_variable& condition, os::Nanoseconds limit) {
  mutex_holder_.store(os::no_thread, std::memory_order_relaxed);
  std::unique_lock held(mutex_, std::adopt_lock);
  condition.wait_for(held, std::chrono::nanoseconds(limit));
  held.release();
  mutex_holder_.store(os::this_thread_id(), std::memory_order_relaxed);
}

// After the barrier, the other thread has either made its store visible, or will see that the bias is gone.
// membarrier(2) cannot fail once prepare_bias has succeeded.
void ProcessLock::remove_bias() {
  if (bias_.exchange(os::no_thread) != os::no_thread)
    ::syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0);
}

bool ProcessLock::try_lock_against_bias() {
  if (biased_holder_.load(std::memory_order_relaxed) != os::no_thread || !mutex_.try_lock()) return false;
  remove_bias();
  if (biased_holder_.load(std::memory_order_acquire) != os::no_thread) {
    mutex_.unlock();
    return false;
  }
  mutex_holder_.store(os::this_thread_id(), std::memory_order_relaxed);
  return true;
}

bool ProcessLock::prepare_bias() {
#ifndef WEFT_SANITIZED
  // A program's ThreadSanitizer sees this library's mutexes but not its atomics, so it would report races.
  if (::dlsym(RTLD_DEFAULT, "__tsan_init")) return false;
#endif
  return ::syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0) == 0;
}

void ProcessLock::prepare_bias_if_quick() {
  struct stat threads {};  // a folder has two links, and one more for each folder in it
  if (::stat("/proc/self/task", &threads) == 0 && threads.st_nlink == 3) prepare_bias();
}

void ProcessLock::forbid_bias() {
  try_unlock_biased();
  if (!holds_mutex()) lock_mutex();
  is_bias_forbidden_ = true;
  preferred_ = os::no_thread;
  remove_bias();
  while (biased_holder_.load(std::memory_order_acquire) != os::no_thread) std::this_thread::yield();
}

}  // namespace weft
