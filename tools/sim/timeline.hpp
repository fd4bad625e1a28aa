// Runs the ranks one at a time, always the one whose clock is earliest.
//
// A rank runs until it has to wait, and its clock moves only by what its messages cost. Nothing depends on
// real time, so a run is the same every time.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "node/memory.hpp"
#include "sim/fibers.hpp"
#include "sim/globals.hpp"
#include "sim/rank.hpp"

namespace weft::sim {

class Timeline final : public os::Scheduler, public MemoryOnRequest {
 public:
  // Each rank runs `body`, and starts at the time in its `clock`.
  Timeline(std::vector<Rank>& ranks, const std::vector<MutableBytes>& variables, Size stack_size,
           void (*body)());

  // Null between ranks.
  Rank* running() const { return running_; }
  const Globals& globals() const { return globals_; }
  const Fibers& fibers() const { return fibers_; }

  bool is_over() const { return queue_.empty(); }
  os::Nanoseconds next_time() const { return queue_.begin()->first; }
  void run_next();
  void wake(int rank, os::Nanoseconds time);
  // Ends a rank that is not the running one.
  void remove(Rank& rank) {
    queue_.erase({rank.due, rank.number});
    rank.phase = Rank::Phase::gone;
  }

  // The latest time at which any rank did something other than wait in MPI.
  os::Nanoseconds last_activity() const { return last_activity_; }
  void note_traffic();

  // The rest is called by the running rank.
  void pause(os::Nanoseconds time);
  [[noreturn]] void end_rank();
  // Advances the clock of a rank that reads it again and again, since that rank is waiting for time to pass.
  os::Nanoseconds read_clock();

  os::Nanoseconds now() const override { return const_cast<Timeline*>(this)->read_clock(); }
  os::Nanoseconds timestamp() const override { return running_->clock; }
  void yield() override;
  void sleep(std::span<const int>, os::Nanoseconds limit) override { suspend(Rank::Phase::waiting, limit); }
  bool is_simulated() const override { return true; }
  NodeMemory& node_memory() override;

 private:
  using Queue = std::set<std::pair<os::Nanoseconds, int>>;

  os::Nanoseconds idle_delay() const;
  void suspend(Rank::Phase phase, os::Nanoseconds longest);

  std::vector<Rank>& ranks_;
  Globals globals_;
  Fibers fibers_;
  const std::thread::id thread_ = std::this_thread::get_id();
  Queue queue_;
  std::map<int, os::Descriptor> node_files_;
  Rank* running_ = nullptr;
  os::Nanoseconds last_activity_ = 0;
};

}  // namespace weft::sim
