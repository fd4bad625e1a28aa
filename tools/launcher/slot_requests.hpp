// How a spawned job gets its slots.
//
// Its mpiexec is a child of the spawning rank, and connects to that rank's agent as the rank did. The agent
// passes the request to its front end. The front end of the first job has the SlotPool; that of a spawned job
// passes the request on in the same way. The slots are free again when the connection closes.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <utility>

#include "launcher/environment.hpp"
#include "launcher/link.hpp"
#include "launcher/slot_pool.hpp"

namespace weft::launcher {

struct SlotLease {
  SlotGrant grant;
  Link link;  // holds the slots for as long as it is open
};

// Waits for the answer. Nothing if the spawning rank has no agent, as under another launcher.
std::optional<SlotLease> request_slots(const Environment& environment, const SlotRequest& request);

// Asks the spawning rank's agent to spare this process if its job fails, for as long as the link is open.
Link detach_from_spawning_job();

// The agent's side.
class SlotClients {
 public:
  // `report` takes messages for the front end.
  SlotClients(int node, Receiver report) : node_(node), report_(std::move(report)) {}

  void add(os::Descriptor socket) { clients_.emplace(++last_number_, Link(std::move(socket))); }
  void watch(Poller& poller);
  // Takes a message of Kind::reserved.
  void answer(const Message& reserved);
  // The mpiexec of each job that has called detach_from_spawning_job.
  std::set<pid_t> detached() const;

 private:
  int node_;
  Receiver report_;
  std::map<int, Link> clients_;  // by the number of their request
  std::map<int, pid_t> detached_;
  int last_number_ = 0;
};

// The front end's side.
class SlotServer {
 public:
  // Without a `pool`, requests go to the job that has spawned this one. Grants start as copies of `common`.
  SlotServer(std::optional<SlotPool> pool, SlotGrant common, Receiver send)
      : pool_(std::move(pool)), common_(std::move(common)), send_(std::move(send)) {}

  // Takes messages of the kinds reserve and release.
  void handle_message(const Message& message);
  void watch(Poller& poller);

 private:
  using Key = std::pair<int, int>;  // a node, and the number that its agent gave the request

  std::optional<SlotPool> pool_;
  SlotGrant common_;
  Receiver send_;
  std::map<Key, SlotPool::Usage> granted_;
  std::map<Key, Link> passed_on_;
};

}  // namespace weft::launcher
