// Times every MPI call of this process, and prints one profile of the whole job in MPI_Finalize.
#pragma once

#include <map>
#include <thread>
#include <unordered_map>

#include "comm/bootstrap_collective.hpp"
#include "p2p/endpoint.hpp"
#include "watch/profile/summary.hpp"

namespace weft::watch {

class Profiler final : CallObserver, NonMovable {
 public:
  explicit Profiler(Endpoint& endpoint);

  // Collective over the job; its first rank prints.
  void report(BootstrapCollective& job);

 private:
  struct OpenCall {
    std::thread::id thread;
    Call call;
    os::Nanoseconds since;
    Size bytes = -1;
    // The ranks that the call has been waiting for; any_source stands for a wildcard.
    std::vector<int> awaited;
    os::Nanoseconds awaited_since = 0;
  };
  using CallSite = std::pair<const char*, const void*>;

  void on_enter(const Call& call) override;
  void on_size(Size bytes) override;
  void on_wait(const Waitable& what) override;
  void on_leave() override;
  OpenCall* current();
  void charge_awaited(OpenCall& call, os::Nanoseconds now);
  const void* users_site(const void* site);

  Endpoint& endpoint_;
  const os::Nanoseconds start_;
  const Modules modules_ = loaded_modules();
  std::unordered_map<const void*, bool> is_binding_;
  std::vector<OpenCall> open_calls_;  // several, since callbacks and other threads may call MPI
  std::map<CallSite, CallStats> stats_by_site_;
  ProfileSummary summary_;
};

}  // namespace weft::watch
