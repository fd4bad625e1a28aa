// The slots of a job's hosts, which the job shares with all the jobs that it spawns.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "launcher/hosts.hpp"

namespace weft::launcher {

struct SlotRequest {
  int anywhere = 0;                // ranks that go to free slots
  std::vector<std::string> hosts;  // hosts that the program has named,
  std::vector<int> ranks;          // and the ranks that go to each

  std::string encode() const;
  static SlotRequest decode(std::string_view bytes);
};

// Where the ranks of SlotRequest::anywhere go, and what else a spawned job takes over from the first job.
struct SlotGrant {
  std::vector<std::string> hosts;
  std::vector<int> ranks, first_slots, ports;  // by host; see Plan
  int universe_size = 0;
  std::string launch_with;

  std::string encode() const;
  static SlotGrant decode(std::string_view bytes);
};

class SlotPool {
 public:
  // How many slots a job has on each of the pool's hosts.
  using Usage = std::vector<int>;

  SlotPool() = default;
  // Each host has one entry, with a number of slots.
  explicit SlotPool(HostList hosts) : hosts_(std::move(hosts)), used_(hosts_.size()) {}

  int slots() const;
  // Fills the free slots in order. Where none is left, each rank goes to the host that is least
  // oversubscribed.
  Usage take(const SlotRequest& request, SlotGrant& grant);
  void give_back(const Usage& usage);

 private:
  std::size_t least_oversubscribed() const;

  HostList hosts_;
  Usage used_;
};

}  // namespace weft::launcher
