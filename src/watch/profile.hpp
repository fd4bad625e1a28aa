// Times every call of this process, and prints one account of the whole job at its end.
#pragma once

#include <map>
#include <thread>
#include <unordered_map>

#include "comm/bootstrap_collective.hpp"
#include "p2p/endpoint.hpp"
#include "watch/account.hpp"

namespace weft::watch {

class Profile final : CallObserver, Pinned {
 public:
  explicit Profile(Endpoint& endpoint);

  // Collective over the job; its first rank prints.
  void report(BootstrapCollective& job);

 private:
  struct OpenCall {
    std::thread::id thread;
    Call call;
    os::Nanoseconds since;
    Size bytes = -1;
    // Whom it has been waiting for since when; any_source stands for a wildcard.
    std::vector<int> awaited;
    os::Nanoseconds awaited_since = 0;
  };
  using Place = std::pair<const char*, const void*>;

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
  std::vector<OpenCall> open_;  // a callback may call MPI, and so may other threads
  std::map<Place, Tally> places_;
  Account account_;
};

}  // namespace weft::watch
