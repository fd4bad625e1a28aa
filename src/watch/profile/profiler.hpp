// Records the MPI calls of this process for --profile and --trace, from MPI_Init to MPI_Finalize. There it
// sends the record to rank 0, which hands all of them to `weft profile-report`.
#pragma once

#include <deque>
#include <unordered_map>

#include "comm/bootstrap_collective.hpp"
#include "os/mapping.hpp"
#include "p2p/call_trail.hpp"
#include "p2p/endpoint.hpp"
#include "watch/profile/record.hpp"
#include "watch/status/call_sites.hpp"

namespace weft::watch {

// Runs `weft profile-report`, with the packed records that `next_record` returns, up to an empty one.
void run_profile_report(const Settings& settings, FunctionRef<std::string()> next_record);

// Finds the site of an MPI call, with its callers. Unwinding takes microseconds, so it is done once for each
// site. It notes where on the stack the return addresses lie, and a later call only compares those words.
class SiteTable {
 public:
  explicit SiteTable(RankRecord& record) : record_(record) {}

  SiteId find(const Call& call);                      // which this thread must be in
  SiteId add(const std::vector<std::string>& words);  // a call's name and return addresses

 private:
  struct Frame {
    const void* return_address;
    const void* const* slot;  // null if the address was not found on the stack
  };
  static std::vector<Frame> unwind(const void* site);

  RankRecord& record_;
  Modules modules_;
  std::unordered_multimap<std::uint64_t, std::pair<std::vector<Frame>, SiteId>> stacks_;
  std::unordered_map<std::string_view, SiteId> by_text_;
};

class Profiler final : CallObserver, NonMovable {
 public:
  Profiler(Endpoint& endpoint, int node_file);  // the node's memfd, or negative

  // Both are collective over the job. In a simulation, report() leaves the record for the simulator to take.
  void start(BootstrapCollective& job, bool is_spawned);
  void report(BootstrapCollective& job);
  RankRecord& record() { return record_; }

 private:
  struct OpenCall {
    std::uint32_t thread;
    os::Nanoseconds since;
    Sample busy, idle;  // the rank's state while the call works, and while it waits
    TraceEvent* event;
    Size size = -1;  // of its largest message or block
  };
  // Counts the receives that one site has started, as they complete.
  struct Receives final : Request::Listener {
    Receives(Profiler& owner, SiteId id) : profiler(owner), site(id) {}
    void on_done(Request& request) override {
      request.forget_listener();  // a persistent request is reused
      profiler.on_received(request, site);
    }
    bool may_start_work() const override { return false; }
    Profiler& profiler;
    const SiteId site;
  };

  void on_enter(const Call& call) override;
  void on_leave() override;
  void on_size(Size bytes, int blocks, const Team* team) override;
  void on_transfer(Movement movement, const Team& team, int rank, int tag, Size bytes) override;
  void on_receive(Request& request) override;
  void on_received(const Request& request, SiteId site);
  void on_wait(const Waitable& what) override;
  void on_idle(const Waitable& what, os::Nanoseconds from, os::Nanoseconds to) override;
  OpenCall* current();
  os::Nanoseconds now() const { return endpoint_.scheduler.timestamp() - record_.origin; }
  void sample(Size until, const Sample& state) { record_.grid.fill(record_.samples.data(), until, state); }
  bool is_tracing() const { return record_.event_count < record_.event_capacity; }
  TraceEvent* trace(const TraceEvent& event) { return &(record_.events()[record_.event_count++] = event); }

  Endpoint& endpoint_;
  const os::Mapping mapping_;
  RankRecord& record_ = *reinterpret_cast<RankRecord*>(mapping_.data());
  SiteTable sites_{record_};
  std::deque<Receives> receives_;              // by site
  std::vector<OpenCall> open_calls_;           // several, since callbacks and other threads may call MPI
  std::unordered_map<int, Traffic*> traffic_;  // by 2 * rank + is_fetched
  os::Nanoseconds clock_offset_ = 0, last_receive_ = 0;
};

}  // namespace weft::watch
