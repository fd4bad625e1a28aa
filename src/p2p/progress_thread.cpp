#include "p2p/progress_thread.hpp"

#include <sys/timerfd.h>

#include <algorithm>
#include <memory>

#include "node/memory.hpp"
#include "os/thread.hpp"
#include "p2p/endpoint.hpp"

namespace weft {
namespace {

// Long enough for a program to start the other operations of an exchange.
constexpr os::Nanoseconds shortest_delay = 25 * os::microsecond;
// Taking over costs the program's core about 15 us, which is negligible in a computation of this length.
constexpr os::Nanoseconds long_computation = 1 * os::millisecond;
// After a message the thread spins for about as long as sleeping and waking would take from the program.
constexpr os::Nanoseconds linger = 15 * os::microsecond;
// As a Server it spins longer, since one remote operation usually follows another.
constexpr os::Nanoseconds server_linger = 100 * os::microsecond;

}  // namespace

ProgressThread::ProgressThread(Endpoint& endpoint)
    : delay_(os::millisecond), endpoint_(endpoint), progress_(endpoint.progress) {
  if (!endpoint.scheduler.is_simulated()) ProcessLock::prepare_bias_if_quick();
}

ProgressThread::Server::Server(ProgressThread& thread) : thread_(thread) {
  if (!thread.endpoint_.scheduler.is_simulated()) thread.start();
  ++thread.servers_;
}

void ProgressThread::start_or_warn() noexcept {
  try {
    if (endpoint_.settings.progress_thread && !endpoint_.scheduler.is_simulated()) return start();
  } catch (const std::exception&) {
    say(current_error().message());
    say("warning: without that thread, operations move on only inside MPI calls");
  }
  is_disabled_ = true;
}

void ProgressThread::start() {
  if (!thread_.joinable()) {
    if (!timer_) timer_ = os::Descriptor(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
    if (!timer_) fail_system("cannot make a timer for the progress thread");
    progress_.start_using_mutex();
    thread_ = os::start_background_thread("progress", [this, caller = os::this_thread_id()] { run(caller); });
    progress_.thread_ = this;
    adopt_floating_point_mode();
  }
  has_new_work_ = true;
  if (is_serving_) show_serving(false);
  if (is_timer_set_ || is_serving_) return;
  program_cpu_ = ::sched_getcpu();
  is_timer_set_ = true;
  seen_polls_ = progress_.polls_;
  set_timer(std::min(delay_.load(), longest_delay()));
}

void ProgressThread::stop() {
  if (!thread_.joinable()) return;
  is_stopping_ = true;
  set_timer(1);
  std::thread thread = std::move(thread_);
  {
    const Progress::Unlocked unlocked(progress_);
    thread.join();
  }
  is_stopping_ = is_timer_set_ = is_parked_for_wait_ = false;
}

void ProgressThread::forget() {
  std::construct_at(&thread_);
  is_disabled_ = true;
  is_serving_ = is_parked_for_wait_ = false;
}

void ProgressThread::set_timer(os::Nanoseconds delay) {
  const itimerspec once{{}, {delay / os::second, delay % os::second}};
  ::timerfd_settime(timer_.get(), 0, &once, nullptr);
}

os::Nanoseconds ProgressThread::longest_delay() const {
  const os::Nanoseconds setting = endpoint_.settings.progress_delay * os::microsecond;
  return setting * (progress_.is_oversubscribed() ? 2 : 1) / (servers_ > 0 ? 4 : 1);
}

bool ProgressThread::has_work() const {
  return servers_ > 0 || (endpoint_.settings.progress_thread &&
                          (!endpoint_.messenger.is_idle() || progress_.has_background_task() ||
                           (endpoint_.gpus && endpoint_.gpus->imports.has_mappings())));
}

// The first call after the thread has taken over takes the mutex, and so comes here.
void ProgressThread::on_call() {
  if (!has_helped_) return;
  program_cpu_ = ::sched_getcpu();
  if (endpoint_.scheduler.now() - took_over_at_ >= long_computation) delay_ = shortest_delay;
  has_helped_ = is_serving_;
}

// Between two ranks of a node that both compute, a copy now takes as much of their cores as a later one.
void ProgressThread::on_message(const Peer& from) {
  if (!from.link.limits.copies_by_cpu) return;
  needless_events_ += endpoint_.node_memory->activity_of(from.id()) == Activity::computing;
}

void ProgressThread::run(os::ThreadId program_thread) try {
  os::take_faults_in_this_thread();
  os::ask_for_prompt_wakeups();
  const bool may_bias = ProcessLock::prepare_bias();
  progress_.lock_.lock_mutex();
  id_ = os::this_thread_id();
  if (may_bias) progress_.lock_.allow_bias(program_thread);
  progress_.lock_.unlock_mutex();

  // Where unbound ranks fill the node, the kernel would put this thread beside the rank that waits for it.
  const os::CpuShare& share = progress_.cpu_share();
  const bool follows_program = os::CpuSet::allowed().count() == share.cpus && share.cpus < 2 * share.count;

  int bound_to = -1;
  for (std::uint64_t expirations = 0; !is_stopping_;) {
    if (TEMP_FAILURE_RETRY(::read(timer_.get(), &expirations, sizeof expirations)) < 0)
      fail_system("cannot read the progress thread's timer");
    if (const int cpu = program_cpu_; follows_program && cpu >= 0 && cpu != std::exchange(bound_to, cpu))
      os::CpuSet::only(cpu).apply();
    delay_ = std::min(2 * delay_, longest_delay());
    if (progress_.lock_.try_lock_against_bias()) {
      on_timer();
      progress_.unlock();
    } else {
      is_looking_again_ = false;
      set_timer(delay_);
    }
  }
} catch (const std::exception&) {
  progress_.end_job_for_exception("the progress thread");
  throw;
}

void ProgressThread::on_timer() {
  if (is_stopping_) return;
  // A program that has polled may only be between two calls, and this thread would take its core.
  const bool has_polled = std::exchange(seen_polls_, progress_.polls_) != progress_.polls_;
  const bool may_serve = progress_.waits().empty() && has_work();
  is_looking_again_ = may_serve && has_polled && !is_looking_again_;
  if (is_looking_again_) return set_timer(shortest_delay);
  is_timer_set_ = false;
  if (may_serve && !has_polled) serve();
  seen_polls_ = progress_.polls_;
  // A wait polls by itself, and may last for hours.
  is_parked_for_wait_ = !progress_.waits().empty();
  // A call that has released the lock may be in the middle of an operation, which no queue shows then.
  is_timer_set_ = !is_parked_for_wait_ && (has_work() || progress_.unlocked_calls_ > 0);
  if (is_timer_set_ && !is_stopping_) set_timer(delay_);
}

void ProgressThread::serve() {
  const os::Scheduler& clock = endpoint_.scheduler;
  is_serving_ = true;
  show_serving(endpoint_.settings.progress_thread);
  has_helped_ = has_new_work_ = false;
  took_over_at_ = clock.now();
  std::uint64_t own_polls = 0;
  const auto must_end = [&] {
    return is_stopping_ || has_new_work_ || progress_.polls_ != own_polls || !progress_.waits().empty() ||
           !has_work();
  };
  os::Nanoseconds linger_until = 0;
  do {
    const std::uint64_t events_before = progress_.events() - needless_events_;
    ::fesetmode(&floating_point_mode_);
    const bool worked = progress_.poll_in_background();
    own_polls = progress_.polls_;
    has_helped_ = has_helped_ || progress_.events() - needless_events_ != events_before;
    if (worked && !progress_.is_oversubscribed())
      linger_until = clock.now() + (servers_ > 0 ? server_linger : linger);
    if (must_end()) break;
    if (worked || clock.now() < linger_until)
      progress_.pause_between_polls();
    else if (!endpoint_.messenger.copy_ahead())
      progress_.sleep([&] { return must_end() || progress_.has_ready_task(true); });
  } while (!must_end());
  show_serving(false);
  is_serving_ = false;
}

void ProgressThread::show_serving(bool is_serving) const {
  if (endpoint_.node_memory)
    endpoint_.node_memory->own_serving_flag().store(is_serving, std::memory_order_relaxed);
}

}  // namespace weft
