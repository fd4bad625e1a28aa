#include "p2p/progress.hpp"

#include <sys/eventfd.h>

#include <cassert>
#include <chrono>
#include <memory>

#include "os/thread.hpp"

namespace weft {
namespace {

// The longest sleep: StallObservers are called this often, and a lost wake-up costs no more.
constexpr os::Nanoseconds longest_sleep = 250 * os::millisecond;
// How often the service thread checks whether the program has left MPI.
constexpr os::Nanoseconds service_interval = 1 * os::millisecond;
// On an oversubscribed node, that interval grows to this while the program keeps polling.
constexpr os::Nanoseconds longest_oversubscribed_interval = 16 * os::millisecond;
// It grows to this while the program stays in one wait, which polls the transports itself.
constexpr os::Nanoseconds longest_interval_during_wait = 128 * os::millisecond;
// The service thread spins this long after a message, since one remote operation usually follows another.
constexpr os::Nanoseconds service_linger = 100 * os::microsecond;
// A shorter wait is only the latency of a message, so the CallObserver is not told of it.
constexpr os::Nanoseconds noticeable_wait = 5 * os::microsecond;

// Runs `action` at the end of a scope, however that ends.
template <class Action>
struct AtScopeEnd {
  ~AtScopeEnd() { action(); }
  Action action;
};
template <class Action>
AtScopeEnd(Action) -> AtScopeEnd<Action>;

}  // namespace

// Lists a wait in `waits_` for as long as it lasts.
class Progress::ListedWait : public Wait {
 public:
  ListedWait(Progress& progress, const Waitable& awaited, FunctionRef<bool()> condition)
      : Wait(progress.trail_->recent(0), awaited, condition, progress.scheduler_.now()), progress_(progress) {
    progress_.note_event();
    ++progress_.waiters_;
    progress_.waits_.push_back(*this);
    publish();
  }
  ~ListedWait() {
    assert(progress_.waiters_ > 0);
    --progress_.waiters_;
    unlink();
    publish();
  }

 private:
  void publish() const {
    const List<Wait>& all = progress_.waits_;
    progress_.trail_->waiting_since.store(all.empty() ? 0 : all.front().since, std::memory_order_relaxed);
  }

  Progress& progress_;
};

Progress::Progress(os::Scheduler& scheduler, Sink& sink, const os::CpuShare& share)
    : sink_(sink), spin_policy_(share), scheduler_(scheduler) {}

void Progress::observe_calls(CallObserver& observer) {
  call_observer_ = &observer;
  needs_slow_entry_ = true;
}

void Progress::enter_slow(const Call& call) {
  lock();
  if (call_observer_) call_observer_->on_enter(call);
}

void Progress::leave_slow() {
  if (call_observer_) call_observer_->on_leave();
  unlock();
}

void Progress::allow_threads() {
  has_concurrent_callers_ = true;
  spin_policy_.expect_threads();
  start_using_mutex();
}

void Progress::start_using_mutex() {
  if (threaded_ || scheduler_.is_simulated()) return;
  wake_event_ = os::Descriptor(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!wake_event_) fail_system("cannot make an eventfd");
  threaded_ = needs_slow_entry_ = true;
  mutex_.lock();
}

bool Progress::run_tasks() {
  // Tasks that schedule themselves again wait for the next pass.
  std::size_t due = 0;
  for ([[maybe_unused]] const Task& task : tasks_) ++due;
  const std::uint64_t events_before = events_;
  for (; due > 0 && !tasks_.empty(); --due) {
    Task& task = tasks_.pop_front();
    if (&task != watchdog_task_) note_event();
    task.run();
  }
  return events_ != events_before;
}

void Progress::pause_between_tests() {
  if (++fruitless_tests_ < spin_policy_.tests_between_yields(waiters_ > 0)) return;
  fruitless_tests_ = 0;
  for (StallObserver* observer : observers_) observer->on_fruitless_tests();
  const Unlocked unlocked(*this);
  scheduler_.yield();
}

void Progress::wait_slow(const Waitable& what, FunctionRef<bool()> done) {
  const bool sleeps_at_once = scheduler_.is_simulated();
  ListedWait waiting(*this, what, done);
  os::Nanoseconds now = waiting.since;
  os::Nanoseconds idle_since = now;
  for (CallObserver* unnotified = call_observer_;;) {
    if (unnotified && (sleeps_at_once || now - waiting.since >= noticeable_wait))
      std::exchange(unnotified, nullptr)->on_wait(what);
    const bool worked = poll();
    if (done()) return;
    if (worked && !has_concurrent_callers_ && !is_oversubscribed()) {
      if (spin_until(done)) return;
      idle_since = now = scheduler_.now();
    } else if (worked) {
      idle_since = now;
    }
    const SpinPolicy::Action action =
        sleeps_at_once ? SpinPolicy::Action::sleep : spin_policy_.next_action(now, idle_since, waiters_ > 1);
    if (worked || action == SpinPolicy::Action::spin) {
      const Unlocked unlocked(*this);
      os::relax();
    } else if (action == SpinPolicy::Action::yield) {
      spin_policy_.note_giving_way(scheduler_);
      const Unlocked unlocked(*this);
      scheduler_.yield();
    } else {
      for (StallObserver* observer : observers_) observer->on_stall(waiting.call, what, now - idle_since);
      spin_policy_.note_giving_way(scheduler_);
      sleep(done);
    }
    const os::Nanoseconds before = std::exchange(now, scheduler_.now());
    if (!worked && action == SpinPolicy::Action::yield) spin_policy_.note_yield(before, now);
  }
}

void Progress::wait_on_descriptor(int descriptor, const Waitable& what, FunctionRef<bool()> done) {
  if (done()) return;
  AwaitedDescriptor awaited(descriptor);
  awaited_descriptors_.push_back(awaited);
  wake_sleepers();
  wait_slow(what, done);
}

void Progress::sleep(FunctionRef<bool()> done) {
  if (!threaded_) return sleep_on_transports(done);
  Sleeper sleeper(done);
  sleepers_.push_back(sleeper);
  if (has_transport_sleeper_) {
    if (done()) return;
    std::unique_lock held(mutex_, std::adopt_lock);
    sleepers_wakeup_.wait_for(held, std::chrono::nanoseconds(longest_sleep));
    held.release();
    return;
  }
  has_transport_sleeper_ = true;
  const AtScopeEnd release_transports{[this] {
    has_transport_sleeper_ = false;
    if (eventfd_t count = 0; std::exchange(wake_event_is_set_, false))
      ::eventfd_read(wake_event_.get(), &count);
    sleepers_wakeup_.notify_all();
  }};
  sleep_on_transports(done);
}

void Progress::sleep_on_transports(FunctionRef<bool()> done) {
  assert(!threaded_ || has_transport_sleeper_);
  Wakeup wakeup{{}, longest_sleep};
  if (wake_event_) wakeup.descriptors.push_back(wake_event_.get());
  for (const AwaitedDescriptor& awaited : awaited_descriptors_) wakeup.descriptors.push_back(awaited.number);
  std::size_t prepared = 0;
  const AtScopeEnd wake{[&] {
    for (std::size_t i = 0; i < prepared; ++i) transports_[i]->woke();
  }};
  bool may_sleep = true;
  while (prepared < transports_.size()) may_sleep &= transports_[prepared++]->prepare_to_sleep(wakeup);
  if (!may_sleep || done()) return;
  const Unlocked unlocked(*this);
  scheduler_.sleep(wakeup.descriptors, wakeup.limit);
}

// Wakes the sleeping threads if this thread has met a condition of theirs or left tasks to run.
void Progress::unlock_and_wake() {
  bool must_wake = !sleepers_.empty() && waiters_ > 0 && !tasks_.empty();
  try {
    for (const Sleeper& sleeper : sleepers_) must_wake = must_wake || sleeper.done();
  } catch (const std::exception&) {
    must_wake = true;  // the sleeper evaluates its own condition again, and gets the error in its own call
  }
  if (must_wake) wake_sleepers();
  mutex_.unlock();
}

void Progress::wake_sleepers() {
  sleepers_wakeup_.notify_all();
  if (has_transport_sleeper_ && !std::exchange(wake_event_is_set_, true))
    ::eventfd_write(wake_event_.get(), 1);
}

void Progress::start_service_thread() {
  assert(service_users_ >= 0);
  if (service_users_++ == 0) service_users_.notify_one();
  if (serving_ || scheduler_.is_simulated()) return;
  start_using_mutex();
  serving_ = true;
  const AtScopeEnd undo_failed_start{[this] { serving_ = service_thread_.joinable(); }};
  service_thread_ = os::start_background_thread("service", [this] {
    try {
      serve();
    } catch (const std::exception&) {
      for (StallObserver* observer : observers_) observer->on_service_thread_error();
      throw;
    }
  });
}

void Progress::stop_service_thread() {
  if (!serving_.exchange(false)) return;
  std::thread thread = std::move(service_thread_);
  ++service_users_;  // ends the thread's wait for a user
  service_users_.notify_one();
  const Unlocked unlocked(*this);
  thread.join();
  --service_users_;
}

// The other threads stopped at any point, so their state is overwritten and never destroyed.
void Progress::reset_after_fork() {
  std::construct_at(&mutex_);
  std::construct_at(&sleepers_wakeup_);
  std::construct_at(&sleepers_);
  std::construct_at(&waits_);
  std::construct_at(&service_thread_);
  waiters_ = 0;
  serving_ = has_transport_sleeper_ = false;
  trail_ = &own_trail_;  // the parent's trail is in shared memory
}

// The service thread takes the lock only after a whole interval in which the program has not polled.
void Progress::serve() {
  for (os::Nanoseconds interval = service_interval; serving_;) {
    service_users_.wait(0);
    const std::uint64_t polls_before = polls_.load(std::memory_order_relaxed);
    const os::Nanoseconds wait_before = trail_->waiting_since.load(std::memory_order_relaxed);
    scheduler_.sleep({}, interval);
    const bool is_in_same_wait = is_oversubscribed() && wait_before != 0 &&
                                 trail_->waiting_since.load(std::memory_order_relaxed) == wait_before;
    if (is_oversubscribed())
      interval = std::min(2 * interval,
                          is_in_same_wait ? longest_interval_during_wait : longest_oversubscribed_interval);
    if (is_in_same_wait || polls_.load(std::memory_order_relaxed) != polls_before) continue;
    interval = service_interval;
    lock();
    serve_until_program_polls();
    unlock();
  }
}

// Runs no tasks, because tasks call user code, which expects the program's own threads.
void Progress::serve_until_program_polls() {
  os::Nanoseconds linger_until = 0;
  std::uint64_t own_polls = 0;
  do {
    if (poll_transports() && !is_oversubscribed()) linger_until = scheduler_.now() + service_linger;
    own_polls = polls_.load(std::memory_order_relaxed);
    if (scheduler_.now() < linger_until) {
      const Unlocked unlocked(*this);
      os::relax();
    } else {
      sleep([this] { return !serving_; });
    }
  } while (serving_ && service_users_ > 0 && polls_.load(std::memory_order_relaxed) == own_polls);
}

}  // namespace weft
