#include "sim/timeline.hpp"

#include <fcntl.h>

#include <algorithm>

#include "bootstrap/launchers.hpp"

namespace weft::sim {
namespace {

constexpr int most_idle_clock_reads = 64;

}  // namespace

Timeline::Timeline(std::vector<Rank>& ranks, const std::vector<MutableBytes>& variables, Size stack_size,
                   void (*body)())
    : ranks_(ranks),
      globals_(variables, static_cast<int>(ranks.size())),
      fibers_(static_cast<int>(ranks.size()), stack_size, body) {
  for (Rank& rank : ranks) queue_.emplace(rank.due = rank.clock, rank.number);
}

void Timeline::run_next() {
  Queue::node_type entry = queue_.extract(queue_.begin());
  Rank& rank = ranks_[entry.value().second];
  rank.clock = rank.due;
  rank.phase = Rank::Phase::busy;
  rank.idle_clock_reads = 0;
  globals_.install(rank.number);
  api::running_state = rank.state;
  running_ = &rank;
  {
    const ChargeScope charging(&rank.memory);
    fibers_.resume(rank.number);
  }
  running_ = nullptr;
  if (rank.phase == Rank::Phase::gone) return;
  entry.value().first = rank.due;
  queue_.insert(std::move(entry));
}

void Timeline::wake(int number, os::Nanoseconds time) {
  Rank& rank = ranks_[number];
  if (rank.phase != Rank::Phase::waiting || std::max(time, rank.clock) >= rank.due) return;
  Queue::node_type entry = queue_.extract({rank.due, number});
  entry.value().first = rank.due = std::max(time, rank.clock);
  queue_.insert(std::move(entry));
}

void Timeline::note_traffic() {
  running_->last_traffic = running_->clock;
  running_->idle_clock_reads = 0;
  last_activity_ = std::max(last_activity_, running_->clock);
}

void Timeline::suspend(Rank::Phase phase, os::Nanoseconds longest) {
  running_->phase = phase;
  running_->due = running_->clock + std::max<os::Nanoseconds>(longest, 0);
  fibers_.suspend();
}

void Timeline::pause(os::Nanoseconds time) {
  last_activity_ = std::max(last_activity_, running_->clock + time);
  suspend(Rank::Phase::busy, time);
}

void Timeline::end_rank() {
  note_traffic();
  suspend(Rank::Phase::gone, 0);
  std::abort();
}

// The longer a rank has polled without result, the longer it is suspended between polls.
os::Nanoseconds Timeline::idle_delay() const {
  return std::clamp<os::Nanoseconds>((running_->clock - running_->last_traffic) / 16, 100, os::millisecond);
}

void Timeline::yield() {
  last_activity_ = std::max(last_activity_, running_->clock);
  suspend(Rank::Phase::waiting, idle_delay());
}

NodeMemory& Timeline::node_memory() {
  if (running_->node_memory) return *running_->node_memory;
  const Identity& identity = running_->process->identity();
  os::Descriptor& file = node_files_[identity.placement.node_of(running_->number)];
  if (!file) file = create_node_memory();
  os::Descriptor own(::fcntl(file.get(), F_DUPFD_CLOEXEC, 0));
  if (!own) fail_system("in a simulation, each rank with a shared window needs an open file");
  running_->node_memory = std::make_unique<NodeMemory>(identity, running_->process->endpoint().node_policy,
                                                       *this, std::move(own), 0);
  return *running_->node_memory;
}

os::Nanoseconds Timeline::read_clock() {
  if (std::this_thread::get_id() != thread_)
    fail(ErrorClass::unsupported_operation, "in a simulation, only the main thread of a rank may call MPI");
  if (++running_->idle_clock_reads > most_idle_clock_reads) pause(idle_delay());
  return ++running_->clock;
}

}  // namespace weft::sim
