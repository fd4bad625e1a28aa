#include "p2p/progress.hpp"

#include <sys/eventfd.h>

#include <chrono>
#include <memory>

#include "os/thread.hpp"

namespace weft {
namespace {

// Observers are told this often, and no lost wake-up can cost more.
constexpr os::Nanoseconds longest_sleep = 250 * os::millisecond;
// How often the service thread looks whether the program has left MPI.
constexpr os::Nanoseconds service_nap = 1 * os::millisecond;
// With too few cores, the naps grow to this while the program keeps polling.
constexpr os::Nanoseconds longest_oversubscribed_nap = 16 * os::millisecond;
// And to this while it stays in one wait, in which it serves the messages itself.
constexpr os::Nanoseconds longest_nap_beside_wait = 128 * os::millisecond;
// One remote operation is usually followed by the next.
constexpr os::Nanoseconds service_linger = 100 * os::microsecond;
// A shorter wait is the time that a message takes, and not the fault of another rank.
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

// Keeps a wait on record for as long as it lasts.
class Progress::Waiting : public Wait {
 public:
  Waiting(Progress& progress, const Waitable& awaited, FunctionRef<bool()> condition)
      : Wait(progress.trail_->recent(0), awaited, condition, progress.scheduler_.now()), progress_(progress) {
    progress_.note_event();
    ++progress_.waiters_;
    progress_.waits_.push_back(*this);
    publish();
  }
  ~Waiting() {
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

Progress::~Progress() = default;

void Progress::observe_calls(CallObserver& observer) {
  call_observer_ = &observer;
  needs_slow_entry_ = true;
}

void Progress::lock_and_announce(const Call& call) {
  lock();
  if (call_observer_) call_observer_->on_enter(call);
}

void Progress::announce_and_unlock() {
  if (call_observer_) call_observer_->on_leave();
  unlock();
}

void Progress::allow_threads() {
  has_concurrent_callers_ = true;
  spin_policy_.expect_threads();
  make_lock_real();
}

void Progress::make_lock_real() {
  if (threaded_ || scheduler_.is_simulated()) return;
  alarm_ = os::Descriptor(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!alarm_) fail_system("cannot make an eventfd");
  threaded_ = needs_slow_entry_ = true;
  mutex_.lock();
}

bool Progress::run_tasks() {
  // Those that schedule themselves again wait for the next pass.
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
  Waiting waiting(*this, what, done);
  os::Nanoseconds now = waiting.since;
  os::Nanoseconds idle_since = now;
  for (CallObserver* untold = call_observer_;;) {
    if (untold && (sleeps_at_once || now - waiting.since >= noticeable_wait))
      std::exchange(untold, nullptr)->on_wait(what);
    const bool worked = poll();
    if (done()) return;
    if (worked && !has_concurrent_callers_ && !is_oversubscribed()) {
      if (spin_until(done)) return;
      idle_since = now = scheduler_.now();
    } else if (worked) {
      idle_since = now;
    }
    const SpinPolicy::Step step =
        sleeps_at_once ? SpinPolicy::Step::sleep : spin_policy_.step_at(now, idle_since, waiters_ > 1);
    if (worked || step == SpinPolicy::Step::spin) {
      const Unlocked unlocked(*this);
      os::relax();
    } else if (step == SpinPolicy::Step::yield) {
      spin_policy_.end_turn(scheduler_);
      const Unlocked unlocked(*this);
      scheduler_.yield();
    } else {
      for (StallObserver* observer : observers_) observer->on_stall(waiting.call, what, now - idle_since);
      spin_policy_.end_turn(scheduler_);
      sleep(done);
    }
    const os::Nanoseconds before = std::exchange(now, scheduler_.now());
    if (!worked && step == SpinPolicy::Step::yield) spin_policy_.note_yield(before, now);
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
  if (watching_) {
    if (done()) return;
    std::unique_lock held(mutex_, std::adopt_lock);
    turn_.wait_for(held, std::chrono::nanoseconds(longest_sleep));
    held.release();
    return;
  }
  watching_ = true;
  const AtScopeEnd hand_over{[this] {
    watching_ = false;
    if (eventfd_t count = 0; std::exchange(alarm_is_rung_, false)) ::eventfd_read(alarm_.get(), &count);
    turn_.notify_all();
  }};
  sleep_on_transports(done);
}

void Progress::sleep_on_transports(FunctionRef<bool()> done) {
  Wakeup wakeup{{}, longest_sleep};
  if (alarm_) wakeup.descriptors.push_back(alarm_.get());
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

// This thread may have done what another is asleep for.
void Progress::unlock_and_wake() {
  bool is_news = !sleepers_.empty() && waiters_ > 0 && !tasks_.empty();
  try {
    for (const Sleeper& sleeper : sleepers_) is_news = is_news || sleeper.done();
  } catch (const std::exception&) {
    is_news = true;  // the sleeper evaluates its own condition again, and gets the error in its own call
  }
  if (is_news) wake_sleepers();
  mutex_.unlock();
}

void Progress::wake_sleepers() {
  turn_.notify_all();
  if (watching_ && !std::exchange(alarm_is_rung_, true)) ::eventfd_write(alarm_.get(), 1);
}

void Progress::start_service_thread() {
  if (service_users_++ == 0) service_users_.notify_one();
  if (serving_ || scheduler_.is_simulated()) return;
  make_lock_real();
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
  std::construct_at(&turn_);
  std::construct_at(&sleepers_);
  std::construct_at(&waits_);
  std::construct_at(&service_thread_);
  waiters_ = 0;
  serving_ = watching_ = false;
  trail_ = &own_trail_;  // the parent's trail is in shared memory
}

// Stays out of the way, and off the lock, for as long as the program polls by itself.
void Progress::serve() {
  for (os::Nanoseconds nap = service_nap; serving_;) {
    service_users_.wait(0);
    const std::uint64_t polls_before = polls_.load(std::memory_order_relaxed);
    const os::Nanoseconds wait_before = trail_->waiting_since.load(std::memory_order_relaxed);
    scheduler_.sleep({}, nap);
    const bool stays = is_oversubscribed() && wait_before != 0 &&
                       trail_->waiting_since.load(std::memory_order_relaxed) == wait_before;
    if (is_oversubscribed())
      nap = std::min(2 * nap, stays ? longest_nap_beside_wait : longest_oversubscribed_nap);
    if (stays || polls_.load(std::memory_order_relaxed) != polls_before) continue;
    nap = service_nap;
    lock();
    serve_while_program_is_away();
    unlock();
  }
}

// Runs no tasks, since those call user code, which expects the program's own threads.
void Progress::serve_while_program_is_away() {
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
