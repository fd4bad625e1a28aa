#include "p2p/progress.hpp"

#include <sys/eventfd.h>

#include "p2p/progress_thread.hpp"

namespace weft {
namespace {

// The longest sleep: StallObservers are called this often, and a lost wake-up costs no more.
constexpr os::Nanoseconds longest_sleep = 250 * os::millisecond;
// A shorter wait is only the latency of a message, so the CallObserver is not told of it.
constexpr os::Nanoseconds noticeable_wait = 5 * os::microsecond;
// For each waiting thread, so that together they look at the lock about this often.
constexpr os::Nanoseconds stand_by_time = 1 * os::microsecond;

}  // namespace

Progress::Progress(os::Scheduler& scheduler, Sink& sink, const os::CpuShare& share)
    : sink_(sink), spin_policy_(share), scheduler_(scheduler) {}

void Progress::observe_calls(CallObserver& observer) {
  call_observer_ = &observer;
  needs_slow_entry_ = true;
}

void Progress::enter_slow(const Call& call) {
  // At any thread level, any thread may make a query such as MPI_Comm_rank, which the observer records.
  if (call_observer_ && !threaded_ && !scheduler_.is_simulated()) threaded_ = true;
  lock();
  if (thread_) thread_->on_call();
  if (call_observer_) call_observer_->on_enter(call);
  trail_->note(call);
}

void Progress::leave_slow() {
  if (call_observer_) call_observer_->on_leave();
  unlock();
}

void Progress::allow_threads() {
  has_concurrent_callers_ = true;
  spin_policy_.expect_threads();
  start_using_mutex();
  if (threaded_) lock_.forbid_bias();
}

void Progress::start_using_mutex() {
  if (wake_event_ || scheduler_.is_simulated()) return;
  wake_event_ = os::Descriptor(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!wake_event_) fail_system("cannot make an eventfd");
  const bool is_observed = std::exchange(needs_slow_entry_, true);
  if (!std::exchange(threaded_, true)) lock_.lock_mutex();
  if (is_observed) lock_.forbid_bias();
}

bool Progress::run_tasks(bool worked) {
  // Tasks that schedule themselves again wait for the next pass.
  std::size_t due = 0;
  for ([[maybe_unused]] const Task& task : tasks_) ++due;
  const std::uint64_t events_before = events_;
  for (; due > 0 && !tasks_.empty(); --due) {
    Task& task = tasks_.pop_front();
    if (!task.is_ready()) {
      tasks_.push_back(task);
      continue;
    }
    worked = false;  // the watchdog's messages are no work either
    if (&task != watchdog_task_) note_event();
    task.run();
  }
  return worked || events_ != events_before;
}

bool Progress::has_tasks() const { return is_in_background_task_ || has_ready_task(false); }

void Progress::describe_tasks(WaitRecord& record) const {
  for (const Task& task : tasks_)
    if (task.condition) task.condition->describe(record);
}

bool Progress::has_ready_task(bool in_background) const {
  for (const Task& task : tasks_)
    if ((!in_background || task.may_run_in_background()) && task.is_ready()) return true;
  return false;
}

bool Progress::has_background_task() const {
  for (const Task& task : tasks_)
    if (task.may_run_in_background()) return true;
  return false;
}

// Runs one task at most, so that the program can have the lock between two.
bool Progress::poll_in_background() {
  const bool worked = poll_transports();
  for (Task& task : tasks_) {
    if (!task.may_run_in_background() || !task.is_ready()) continue;
    task.unlink();
    note_event();
    is_in_background_task_ = true;
    const AtScopeEnd end{[this] { is_in_background_task_ = false; }};
    task.run();
    return true;
  }
  return worked;
}

void Progress::pause_between_tests() {
  if (++fruitless_tests_ < spin_policy_.tests_between_yields(waiters_ > 0)) return;
  fruitless_tests_ = 0;
  for (StallObserver* observer : observers_) observer->on_fruitless_tests();
  const Unlocked unlocked(*this);
  scheduler_.yield();
}

void Progress::pause_between_polls() {
  const Unlocked unlocked(*this);
  lock_.give_way();
}

void Progress::wait_slow(const Waitable& what, FunctionRef<bool()> done) {
  if (has_concurrent_callers_ && poll() && done()) return;  // in place of the first spin
  const bool sleeps_at_once = scheduler_.is_simulated();
  Wait waiting(trail_->recent(0), what, done, scheduler_.now());
  note_event();
  ++waiters_;
  waits_.push_back(waiting);
  trail_->waiting_since.store(waits_.front().since, std::memory_order_relaxed);
  os::Nanoseconds now = waiting.since;
  os::Nanoseconds idle_since = now;
  std::uint64_t seen_polls = polls_;
  const AtScopeEnd end{[&] {
    spin_policy_.note_end_of_wait(now - idle_since);
    Wait& next = &waits_.front() == &waiting ? waits_.back() : waits_.front();
    if (now > waiting.since) next.is_standing_by.store(false, std::memory_order_relaxed);
    waiting.unlink();
    trail_->waiting_since.store(waits_.empty() ? 0 : waits_.front().since, std::memory_order_relaxed);
    assert(waiters_ > 0);
    if (--waiters_ == 0 && thread_) thread_->on_last_wait_ended();
  }};
  for (CallObserver* unnotified = call_observer_;;) {
    if (unnotified && (sleeps_at_once || is_oversubscribed() || now - waiting.since >= noticeable_wait))
      std::exchange(unnotified, nullptr)->on_wait(what);
    const bool stands_by =
        std::exchange(seen_polls, polls_) != polls_ && threaded_ && spin_policy_.has_core_for_thread();
    const bool worked = !stands_by && poll();
    if (!stands_by || stand_by(waiting)) seen_polls = polls_;
    if (done()) return;
    if (worked && !has_concurrent_callers_ && !is_oversubscribed()) {
      if (spin_until(done)) return;
      idle_since = now = scheduler_.now();
    } else if (worked) {
      idle_since = now;
    }
    spin_policy_.note_length_of_wait(now - waiting.since);
    const SpinPolicy::Action action =
        sleeps_at_once ? SpinPolicy::Action::sleep : spin_policy_.next_action(now, idle_since, waiters_ > 1);
    if (worked || action == SpinPolicy::Action::spin) {
      if (!stands_by) pause_between_polls();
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
    if (!worked && call_observer_) call_observer_->on_idle(what, before, now);
  }
}

// While another thread polls, this one spins on its own flag and keeps off the lock. The flag is lowered when
// the wait is done, or when it is to poll in place of one that has ended. True if that has happened.
bool Progress::stand_by(Wait& wait) {
  const os::Nanoseconds end = scheduler_.now() + (waiters_ + 1) * stand_by_time;
  wait.is_standing_by.store(true, std::memory_order_relaxed);
  {
    const Unlocked unlocked(*this);
    while (wait.is_standing_by.load(std::memory_order_relaxed) && scheduler_.now() < end) os::relax();
  }
  return !wait.is_standing_by.exchange(false, std::memory_order_relaxed);
}

void Progress::wait_on_descriptor(int descriptor, const Waitable& what, FunctionRef<bool()> done) {
  if (done()) return;
  Listed<int> awaited(awaited_descriptors_, descriptor);
  wake_sleepers();
  wait_slow(what, done);
}

void Progress::sleep(FunctionRef<bool()> done) {
  if (!lock_.holds_mutex()) return sleep_on_transports(done);
  Sleeper sleeper(sleepers_, done);
  if (transport_sleeper_) {
    if (!done()) lock_.wait(sleepers_wakeup_, longest_sleep);
    return;
  }
  transport_sleeper_ = &sleeper;
  const AtScopeEnd release_transports{[this] {
    transport_sleeper_ = nullptr;
    if (eventfd_t count = 0; std::exchange(wake_event_is_set_, false))
      ::eventfd_read(wake_event_.get(), &count);
    sleepers_wakeup_.notify_all();
  }};
  sleep_on_transports(done);
}

void Progress::sleep_on_transports(FunctionRef<bool()> done) {
  assert(lock_.holds_mutex() == (transport_sleeper_ != nullptr));
  Wakeup wakeup{{}, longest_sleep, thread_ && thread_->is_this_thread()};
  if (wake_event_) wakeup.descriptors.push_back(wake_event_.get());
  for (const Listed<int>& awaited : awaited_descriptors_) wakeup.descriptors.push_back(awaited.value);
  std::size_t prepared = 0;
  const AtScopeEnd wake{[&] {
    for (std::size_t i = 0; i < prepared; ++i) transports_[i]->woke();
  }};
  bool may_sleep = true;
  while (prepared < transports_.size()) may_sleep &= transports_[prepared++]->prepare_to_sleep(wakeup);
  if (!may_sleep || done() || has_ready_task(wakeup.is_for_progress_thread)) return;
  is_sleep_short_ = needs_polling();
  const Unlocked unlocked(*this);
  scheduler_.sleep(wakeup.descriptors, wakeup.limit);
}

bool Progress::needs_polling() const { return std::ranges::any_of(transports_, &Polled::needs_polling); }

// Wakes the sleeping threads if this thread has met a condition of theirs or left tasks to run. The one that
// sleeps on the transports is not woken for another's condition: it would come here on its way back to sleep,
// wake itself again, and so keep the other from the core.
void Progress::unlock_and_wake() {
  // A program may make queries such as MPI_Comm_rank from any thread, even while the lock comes into use.
  if (!lock_.holds_mutex()) return;
  bool must_wake = !sleepers_.empty() && waiters_ > 0 && has_ready_task(false);
  must_wake = must_wake || (transport_sleeper_ && !is_sleep_short_ && needs_polling());
  try {
    for (Wait& wait : waits_)
      if (wait.is_standing_by.load(std::memory_order_relaxed) && wait.done())
        wait.is_standing_by.store(false, std::memory_order_relaxed);
    for (const Sleeper& sleeper : sleepers_) {
      if (must_wake || !sleeper.value()) continue;
      must_wake = &sleeper == transport_sleeper_;
      if (!must_wake) sleepers_wakeup_.notify_all();
    }
  } catch (const std::exception&) {
    must_wake = true;  // the sleeper evaluates its own condition again, and gets the error in its own call
  }
  if (must_wake) wake_sleepers();
  if (thread_ && !thread_->is_serving() && sleepers_.empty()) lock_.restore_bias();
  lock_.unlock_mutex();
}

void Progress::wake_sleepers() {
  sleepers_wakeup_.notify_all();
  if (transport_sleeper_ && wake_event_ && !std::exchange(wake_event_is_set_, true))
    ::eventfd_write(wake_event_.get(), 1);
}

void Progress::lock_for_fork() {
  if (!thread_ || lock_.holds_mutex()) return;
  lock_.lock_mutex();
  is_locked_for_fork_ = true;
}

void Progress::unlock_after_fork() {
  if (lock_.holds_mutex() && std::exchange(is_locked_for_fork_, false)) lock_.unlock_mutex();
}

// The other threads stopped at any point, so their state is overwritten and never destroyed.
void Progress::reset_after_fork() {
  std::construct_at(&lock_);
  std::construct_at(&sleepers_wakeup_);
  std::construct_at(&sleepers_);
  std::construct_at(&waits_);
  waiters_ = 0;
  transport_sleeper_ = nullptr;
  is_in_background_task_ = is_locked_for_fork_ = false;
  thread_ = nullptr;
  // The parent's are in shared memory.
  trail_ = &own_trail_;
  activity_ = &own_activity_;
}

}  // namespace weft
