// The children of one process in the launcher's tree.
//
// The front end is the root. Its children, and those of a relay, are the agent of its own host and the relays
// that it started on other hosts. A branch is the link to one child, and leads to a range of nodes.
#pragma once

#include <list>
#include <span>
#include <string>
#include <vector>

#include "launcher/error_tail.hpp"
#include "launcher/link.hpp"
#include "launcher/plan.hpp"

namespace weft::launcher {

// The first line that a relay prints under ssh. Both ends must be the same version.
inline constexpr std::string_view relay_banner = "\nweft relay " WEFT_VERSION "\n";

class Subtree : NonMovable {
 public:
  // `receive` gets the messages from below, and one of Kind::failed or node_lost for each branch that is
  // lost.
  Subtree(const Plan& plan, Receiver receive);
  // Waits for the processes of the branches, and kills what a lost one may have left.
  ~Subtree();

  // Call this first, while there is little for the agent to inherit. The agent closes `to_close`.
  void start_agent(int node, std::span<const int> to_close);
  // Starts relays over ssh for the nodes from `first` up to `end`.
  void start_relays(int first, int end);
  // Adds a relay that a scheduler started.
  void add_relay(int node, Link link);

  void send(const Message& message);
  void flush();
  // Unless `reads`, no message is read from the branches.
  void watch(Poller& poller, bool reads);
  // Call after each poll. Removes the branches that are done or lost.
  void check_branches();
  bool is_finished() const { return branches_.empty(); }
  // Closes every branch's link, which makes its agents kill their ranks.
  void abandon();
  // Kills the ssh of each relay that has not yet started.
  void abandon_unstarted();

 private:
  struct Branch {
    int first_node, end_node;
    Link link;
    pid_t pid = 0;
    bool is_remote = true;
    bool is_done = false;
    ErrorTail errors;
    std::string timeout_reason;  // set when it has not answered in time
  };

  void start_relay(int first, int end);
  void add_remote(Branch branch);
  void tick();
  std::string explain_loss(Branch& branch);
  void drop(Branch& branch);

  const Plan& plan_;
  Receiver receive_;
  std::string encoded_plan_;
  std::list<Branch> branches_;
  std::vector<pid_t> exiting_;
  bool lost_any_ = false;
  Nanoseconds next_tick_ = never;
};

}  // namespace weft::launcher
