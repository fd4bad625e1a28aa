#include "p2p/progress.hpp"

#include <sys/eventfd.h>

#include <chrono>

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
    std::unique_lock held(mutex_, std::adopt_lock);
    if (!done()) turn_.wait_for(held, std::chrono::nanoseconds(longest_sleep));
    held.release();
  } else {
    watching_ = true;
    sleep_on_transports(done);
    watching_ = false;
    if (eventfd_t rings = 0; std::exchange(alarm_is_rung_, false)) ::eventfd_read(alarm_.get(), &rings);
    turn_.notify_all();
  }
  sleeper.unlink();
}

void Progress::sleep_on_transports(FunctionRef<bool()> done) {
  Wakeup wakeup{{}, longest_sleep};
  if (alarm_) wakeup.descriptors.push_back(alarm_.get());
  for (const AwaitedDescriptor& awaited : awaited_descriptors_) wakeup.descriptors.push_back(awaited.number);
  const std::size_t prepared = transports_.size();
  bool may_sleep = true;
  for (std::size_t i = 0; i < prepared; ++i) may_sleep &= transports_[i]->prepare_to_sleep(wakeup);
  if (may_sleep && !done()) {
    const Unlocked unlocked(*this);
    scheduler_.sleep(wakeup.descriptors, wakeup.limit);
  }
  for (std::size_t i = 0; i < prepared; ++i) transports_[i]->woke();
}

// This thread may have done what another is asleep for.
void Progress::unlock_and_wake() {
  bool is_news = !sleepers_.empty() && waiters_ > 0 && !tasks_.empty();
  for (const Sleeper& sleeper : sleepers_) is_news = is_news || sleeper.done();
  if (is_news) wake_sleepers();
  mutex_.unlock();
}

void Progress::wake_sleepers() {
  turn_.notify_all();
  if (watching_ && !std::exchange(alarm_is_rung_, true)) ::eventfd_write(alarm_.get(), 1);
}

void Progress::start_service_thread() {
  if (serving_ || scheduler_.is_simulated()) return;
  make_lock_real();
  serving_ = true;
  service_thread_ = os::start_background_thread("weft-service", [this] { serve(); });
}

void Progress::stop_service_thread() {
  if (!serving_.exchange(false)) return;
  std::thread thread = std::move(service_thread_);
  const Unlocked unlocked(*this);
  thread.join();
}

// Stays out of the way, and off the lock, for as long as the program polls by itself.
void Progress::serve() {
  for (os::Nanoseconds nap = service_nap; serving_;) {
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
  } while (serving_ && polls_.load(std::memory_order_relaxed) == own_polls);
}

}  // namespace weft
