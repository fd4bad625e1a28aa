// This process's end of all communication. The layers above p2p/ reach everything through it.
#pragma once

#include "base/settings.hpp"
#include "bootstrap/bootstrap.hpp"
#include "gpu/gpus.hpp"
#include "node/policy.hpp"
#include "p2p/messenger.hpp"
#include "p2p/progress_thread.hpp"

namespace weft {

class NodeMemory;
class Recovery;

// A collective call that failed here because its arguments differ from those of another rank.
struct Dispute {
  ContextId context;  // of the collective team
  int sequence;
  std::string words;  // of the error
};

class Endpoint : NonMovable {
 public:
  Endpoint(const Settings& chosen, const Identity& who, os::Scheduler& clock, Router& router);

  // All processes of this job, in order.
  Ref<Group> job_group() const;

  // As Progress::wait_until, for a wait on ranks of `team` that no request is behind. Throws if it cannot
  // end. `sequence` is that of the collective call.
  template <class Done>
  void wait_for_ranks(const Team& team, const Waitable& what, const Done& done, int sequence = 0) {
    bool is_done = false;
    progress.wait_until(what, [&] { return (is_done = done()) || failures.of(team, what); });
    if (!is_done) [[unlikely]]
      give_up(team, what, sequence);
  }

  const Settings& settings;
  const Identity& identity;
  os::Scheduler& scheduler;
  const NodePolicy node_policy;
  Pool pool;
  std::unique_ptr<gpu::Gpus> gpus;  // null until the program has loaded a driver
  Peers peers;
  Failures failures{peers};
  Messenger messenger;
  Progress progress;
  ProgressThread progress_thread{*this};
  // Null if the ranks of a node share no memory, which is then so on all of them.
  NodeMemory* node_memory = nullptr;
  Recovery* recovery = nullptr;

  // For reports.
  List<Team, Team> communicators;
  std::optional<Dispute> dispute;  // the latest
  bool has_warned_of_larger_receive = false;

 private:
  [[noreturn, gnu::cold]] void give_up(const Team& team, const Waitable& what, int sequence);
};

}  // namespace weft
