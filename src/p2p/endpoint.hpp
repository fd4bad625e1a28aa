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

  const Settings& settings;
  const Identity& identity;
  os::Scheduler& scheduler;
  const NodePolicy node_policy;
  Pool pool;
  std::unique_ptr<gpu::Gpus> gpus;  // null until the program has loaded a driver
  Peers peers;
  Messenger messenger;
  Progress progress;
  ProgressThread progress_thread{*this};
  // Null if the ranks of a node share no memory, which is then so on all of them.
  NodeMemory* node_memory = nullptr;

  // For reports.
  List<Team, Team> communicators;
  std::optional<Dispute> dispute;  // the latest
  bool has_warned_of_larger_receive = false;
};

}  // namespace weft
