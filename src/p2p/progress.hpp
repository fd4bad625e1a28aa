// The wait loop that every blocking call uses, and the use of the process lock.
//
// The lock is taken only after a second thread can enter: with MPI_THREAD_MULTIPLE or the progress thread. It
// is released between polls, during sleep and around user callbacks. See docs/internals/progress.md.
#pragma once

#include <atomic>
#include <condition_variable>
#include <thread>
#include <vector>

#include "base/function_ref.hpp"
#include "base/list.hpp"
#include "os/descriptor.hpp"
#include "p2p/call_trail.hpp"
#include "p2p/process_lock.hpp"
#include "p2p/request.hpp"
#include "p2p/spin_policy.hpp"
#include "transport/transport.hpp"

namespace weft {

class ProgressThread;

// What a task waits for in shared memory. Whoever writes that memory must call NodeMemory::wake.
class Condition : public Waitable {
 public:
  virtual bool holds() const = 0;

 protected:
  ~Condition() = default;
};

// Work that must not run inside a transport's poll, such as the next step of a collective. It may send,
// call user code and schedule itself again, but not wait.
class Task : public Hook<Task> {
 public:
  virtual void run() = 0;
  // True if the progress thread may run it. A task that calls user code needs MPI_THREAD_MULTIPLE for that.
  virtual bool may_run_in_background() const { return false; }
  bool is_ready() const { return !condition || condition->holds(); }

  // If set, the scheduled task runs only once this holds. Until then each poll evaluates it.
  const Condition* condition = nullptr;

 protected:
  ~Task() = default;
};

// A wait that did not end within its first spin, as listed by Progress::waits().
struct Wait : Hook<> {
  Wait(const Call& in, const Waitable& awaited, FunctionRef<bool()> condition, os::Nanoseconds now)
      : call(in), what(awaited), done(condition), since(now) {}

  Call call;
  const Waitable& what;
  const FunctionRef<bool()> done;
  const os::Nanoseconds since;
  const std::thread::id thread = std::this_thread::get_id();
  std::atomic<bool> is_standing_by = false;  // see Progress::stand_by
};

// Is told about waits that last long enough to sleep.
class StallObserver {
 public:
  // Before each sleep, so several times a second. `idle` is the time since anything last happened.
  virtual void on_stall(const Call& call, const Waitable& what, os::Nanoseconds idle) = 0;
  // Now and then in a loop of MPI_Test or its kin that finds nothing.
  virtual void on_fruitless_tests() {}
  // Called in a `catch` from which no MPI call can return the error, so the job must end.
  virtual void on_unreturnable_error(const char* /*part*/) {}

 protected:
  ~StallObserver() = default;
};

enum class Movement : std::uint8_t { send, put, get };

// Is told about every MPI call, under the lock and on the caller's thread.
class CallObserver {
 public:
  virtual void on_enter(const Call& call) = 0;
  virtual void on_size(Size /*bytes*/, int /*blocks*/, const Team*) {}
  virtual void on_transfer(Movement, const Team&, int /*rank*/, int /*tag*/, Size /*bytes*/) {}
  virtual void on_receive(Request&) {}
  // After each spin, yield or sleep of a wait, and before the next poll.
  virtual void on_idle(const Waitable&, os::Nanoseconds /*from*/, os::Nanoseconds /*to*/) {}
  // At most once in each wait, when it begins to take time.
  virtual void on_wait(const Waitable& what) = 0;
  virtual void on_leave() = 0;

 protected:
  ~CallObserver() = default;
};

// Runs `action` at the end of a scope, however that ends.
template <class Action>
struct AtScopeEnd {
  ~AtScopeEnd() { action(); }
  Action action;
};
template <class Action>
AtScopeEnd(Action) -> AtScopeEnd<Action>;

class Progress : NonMovable {
 public:
  Progress(os::Scheduler& scheduler, Sink& sink, const os::CpuShare& share);

  void add_transport(Polled& transport) {
    transports_.push_back(&transport);
    wake_sleepers();
  }
  void add_observer(StallObserver& observer) { observers_.push_back(&observer); }

  // Every entry point that touches the engine is bracketed by these two.
  void enter(const char* name, const void* site) {
    if (!try_enter(name, site)) enter_slow({name, site});
  }
  void leave() {
    if (!try_leave()) leave_slow();
  }
  // As enter and leave, but where those would take the slow entry these do nothing and return false.
  bool try_enter(const char* name, const void* site) {
    if (needs_slow_entry_) [[unlikely]]
      if (!lock_.try_lock_biased()) return false;
    trail_->note({name, site});
    return true;
  }
  bool try_leave() {
    if (needs_slow_entry_) [[unlikely]]
      return lock_.try_unlock_biased();
    return true;
  }
  // Makes those two fail from now on. Called between enter and leave.
  void require_slow_entry() {
    needs_slow_entry_ = true;
    if (threaded_) lock_.forbid_bias();
  }
  const CallTrail& trail() const { return *trail_; }
  // Moves the record of recent calls, such as into shared memory. Only before the first call.
  void keep_trail_in(CallTrail& place) { trail_ = &place; }

  // Tells peers through `place` whether this process waits. Only before the first call.
  void show_activity_in(std::atomic<Activity>& place) { activity_ = &place; }

  void observe_calls(CallObserver& observer);
  // These tell the CallObserver of a collective's or a file's data, of a message, and of a receive.
  bool is_observed() const { return call_observer_; }
  void note_size(Size bytes, int blocks = 1, const Team* team = nullptr) {
    if (call_observer_) [[unlikely]]
      call_observer_->on_size(bytes, blocks, team);
  }
  void note_transfer(Movement movement, const Team& team, int rank, Size bytes, int tag = 0) {
    if (call_observer_) [[unlikely]]
      call_observer_->on_transfer(movement, team, rank, tag, bytes);
  }
  template <class Pointer>
  Pointer note_receive(Pointer request) {
    if (call_observer_) [[unlikely]]
      call_observer_->on_receive(*request);
    return request;
  }

  // One for each thread that waits, the oldest first.
  const List<Wait>& waits() const { return waits_; }
  // Counts the events after which a waiting process may send: a new wait, a task, a message that is not
  // eager.
  void note_event() { ++events_; }
  std::uint64_t events() const { return events_; }
  // True if a task is ready to run.
  bool has_tasks() const;
  // Adds the needs of the tasks that wait for a Condition.
  void describe_tasks(WaitRecord& record) const;
  // This task's runs count neither as events nor as work, so that inspecting a wait does not change it.
  void set_watchdog_task(const Task& task) { watchdog_task_ = &task; }

  // Releases the lock for the length of a user callback or a long system call.
  class Unlocked : NonMovable {
   public:
    explicit Unlocked(Progress& progress) : progress_(progress) {
      ++progress_.unlocked_calls_;
      progress_.unlock();
    }
    ~Unlocked() {
      progress_.lock();
      --progress_.unlocked_calls_;
    }

   private:
    Progress& progress_;
  };

  // For MPI_THREAD_MULTIPLE: starts using the mutex. Called between enter and leave; returns with it held.
  void allow_threads();
  // True if several of the program's own threads may call at once.
  bool has_concurrent_callers() const { return has_concurrent_callers_; }
  // Keep the progress thread out during a fork, so that the child gets no half-changed state.
  void lock_for_fork();
  void unlock_after_fork();
  // In the child of a fork, which has only the forking thread: forgets the others, and the lock they may
  // hold.
  void reset_after_fork();

  // True if more ranks share this node than it has cores for them.
  bool is_oversubscribed() const { return spin_policy_.is_oversubscribed(); }
  const os::CpuShare& cpu_share() const { return spin_policy_.share(); }
  void share_yield_times(YieldTimes& times) { spin_policy_.share_yield_times(times); }

  void end_job_for_exception(const char* part) const {
    for (StallObserver* observer : observers_) observer->on_unreturnable_error(part);
  }

  void schedule(Task& task) {
    if (!task.is_linked()) tasks_.push_back(task);
  }

  // Polls each transport once. It runs no task, so a task may call it.
  bool poll_transports() {
    ++polls_;
    bool worked = false;
    // By index, because a message may bring another transport into use.
    for (std::size_t i = 0; i < transports_.size(); ++i) worked |= transports_[i]->poll(sink_);
    return worked;
  }
  // One pass over the transports and the tasks. True if anything happened.
  bool poll() {
    const bool worked = poll_transports();
    return tasks_.empty() ? worked : run_tasks(worked);
  }

  // For MPI_Test and its kin: polls unless `done` holds already, and returns whether it holds now. A loop of
  // tests that find nothing yields the core, as a wait would.
  template <class Done>
  bool test(const Done& done) {
    if (done()) return true;
    const bool worked = poll();
    const bool finished = done();
    activity_->store(finished ? Activity::computing : Activity::testing, std::memory_order_relaxed);
    if (worked || finished)
      fruitless_tests_ = 0;
    else
      pause_between_tests();
    return finished;
  }

  // `done` is evaluated often, under the lock and by any thread. If it reads shared memory, whoever writes
  // that memory must call NodeMemory::wake.
  template <class Done>
  void wait_until(const Waitable& what, const Done& done) {
    if (done()) return;
    activity_->store(Activity::waiting, std::memory_order_relaxed);
    const AtScopeEnd end{[at = activity_] { at->store(Activity::computing, std::memory_order_relaxed); }};
    if (has_concurrent_callers_ || !spin_until(done)) wait_slow(what, done);
  }

  // As wait_until, where `done` may also come to hold because `descriptor` has become readable.
  void wait_on_descriptor(int descriptor, const Waitable& what, FunctionRef<bool()> done);

  void wait(const Request& request) {
    wait_until(request, [&] { return request.is_done(); });
  }

 private:
  // A value that is in a list for the length of a scope.
  template <class Value>
  struct Listed : Hook<> {
    Listed(List<Listed>& list, Value given) : value(given) { list.push_back(*this); }
    ~Listed() { unlink(); }
    Value value;
  };
  using Sleeper = Listed<FunctionRef<bool()>>;  // a sleeping thread's condition

  friend class ProgressThread;

  void start_using_mutex();
  void enter_slow(const Call& call);
  void leave_slow();
  void lock() {
    if (threaded_) [[unlikely]]
      if (!lock_.try_lock_biased()) lock_.lock_mutex();
  }
  void unlock() {
    if (threaded_) [[unlikely]]
      if (!lock_.try_unlock_biased()) unlock_and_wake();
  }
  void unlock_and_wake();
  void wake_sleepers();

  // The first spin of a wait. It reads no clock and keeps the lock.
  template <class Done>
  bool spin_until(const Done& done) {
    for (int spins = spin_policy_.quick_spins(); spins > 0;) {
      const bool worked = poll();
      if (done()) return true;
      // A pause takes longer than a poll, so one after each would delay every message.
      if (!worked && --spins % 16 == 0) os::relax();
    }
    return false;
  }
  bool run_tasks(bool worked);
  void pause_between_tests();
  void pause_between_polls();
  void wait_slow(const Waitable& what, FunctionRef<bool()> done);
  bool stand_by(Wait& wait);
  void sleep(FunctionRef<bool()> done);
  void sleep_on_transports(FunctionRef<bool()> done);
  bool needs_polling() const;
  bool has_background_task() const;
  bool has_ready_task(bool in_background) const;
  bool poll_in_background();

  bool threaded_ = false;
  bool needs_slow_entry_ = false;  // calls take the lock or are observed; one branch tests both
  bool has_concurrent_callers_ = false;
  CallTrail* trail_ = &own_trail_;
  std::atomic<Activity>* activity_ = &own_activity_;
  ProcessLock lock_;
  CallObserver* call_observer_ = nullptr;
  std::vector<Polled*> transports_;
  Sink& sink_;
  List<Task, Task> tasks_;
  std::uint64_t polls_ = 0;
  std::uint64_t events_ = 0;
  const Task* watchdog_task_ = nullptr;
  List<Wait> waits_;
  CallTrail own_trail_;
  std::atomic<Activity> own_activity_{};
  int fruitless_tests_ = 0;
  SpinPolicy spin_policy_;
  os::Scheduler& scheduler_;
  std::vector<StallObserver*> observers_;
  List<Listed<int>> awaited_descriptors_;

  // One sleeping thread waits on the transports and `wake_event_`; the others wait on `sleepers_wakeup_`.
  std::condition_variable sleepers_wakeup_;
  os::Descriptor wake_event_;
  List<Sleeper> sleepers_;
  const Sleeper* transport_sleeper_ = nullptr;
  bool is_sleep_short_ = false;  // that thread knows of work that needs polling
  bool wake_event_is_set_ = false;
  int waiters_ = 0;
  int unlocked_calls_ = 0;
  bool is_locked_for_fork_ = false;
  ProgressThread* thread_ = nullptr;  // once it has started
  bool is_in_background_task_ = false;
};

}  // namespace weft
