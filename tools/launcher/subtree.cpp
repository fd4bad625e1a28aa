#include "launcher/subtree.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "base/error.hpp"
#include "launcher/agent.hpp"
#include "launcher/children.hpp"
#include "launcher/environment.hpp"
#include "launcher/remote_shell.hpp"
#include "launcher/words.hpp"
#include "os/local_socket.hpp"

namespace weft::launcher {
namespace {

// How long a branch's process may take to exit once its link is closed.
constexpr Nanoseconds exit_grace = 2 * os::second;

// The version in a relay's banner, if it differs from this one.
std::optional<std::string_view> other_version(const Link& link) {
  const std::string_view opening = relay_banner.substr(0, relay_banner.rfind(' ') + 1);
  const std::size_t start = link.has_banner() ? std::string::npos : link.unread().find(opening);
  if (start == std::string::npos) return std::nullopt;
  const std::string_view rest = std::string_view(link.unread()).substr(start + opening.size());
  const std::size_t end = rest.find('\n');
  return end == std::string::npos ? std::nullopt : std::optional(rest.substr(0, end));
}

}  // namespace

Subtree::Subtree(const Plan& plan, Receiver receive) : plan_(plan), receive_(std::move(receive)) {
  adopt_orphans();
}

Subtree::~Subtree() {
  abandon();
  const Nanoseconds deadline = now() + exit_grace;
  for (const pid_t pid : exiting_) await_exit(pid, deadline);
  if (lost_any_) kill_descendants();
}

void Subtree::start_agent(int node, std::span<const int> to_close) {
  StartedAgent agent = fork_agent(plan_, node, to_close);
  branches_.push_back({node, node + 1, std::move(agent.link), agent.pid, /*is_remote=*/false});
}

void Subtree::start_relays(int first, int end) {
  const int span = static_cast<int>(divide_up(end - first, plan_.ssh_fanout));
  try {
    for (; first < end; first += span) start_relay(first, std::min(first + span, end));
  } catch (const Error& error) {
    receive_(
        {Kind::failed, first, 0, 1, fmt::format("cannot reach {}: {}", plan_.hosts[first], error.message())});
  }
}

// The plan, which holds the secret and the users' arguments, goes through ssh's input and no command line.
void Subtree::start_relay(int first, int end) {
  const std::vector<std::string> words =
      ssh_command(plan_, plan_.hosts[first], plan_.ssh_ports.empty() ? 0 : plan_.ssh_ports[first], "--relay");
  const auto path = find_program(words[0], Environment(plan_.environment).get("PATH"));

  auto [ours, theirs] = os::stream_pair();
  ErrorTail errors;
  const pid_t pid = spawn({Role::interactive,
                           path.value_or(words[0]).c_str(),
                           pointers_to(words).data(),
                           environ,
                           {theirs.get(), theirs.get(), errors.open().get()}});

  Link link(std::move(ours));
  link.await_banner(std::string(relay_banner));
  add_remote({.first_node = first,
              .end_node = end,
              .link = std::move(link),
              .pid = pid,
              .errors = std::move(errors)});
}

void Subtree::add_relay(int node, Link link) { add_remote({node, node + 1, std::move(link)}); }

void Subtree::add_remote(Branch branch) {
  if (encoded_plan_.empty()) encoded_plan_ = encode_plan(plan_);
  branch.link.send({Kind::plan, branch.first_node, 0, branch.end_node, encoded_plan_});
  branches_.push_back(std::move(branch));
  next_tick_ = std::min(next_tick_, now() + os::second);
}

void Subtree::send(const Message& message) {
  for (Branch& branch : branches_)
    if (message.node == all_nodes || (message.node >= branch.first_node && message.node < branch.end_node))
      branch.link.send(message);
}

void Subtree::flush() {
  for (Branch& branch : branches_) branch.link.flush();
}

void Subtree::watch(Poller& poller, bool reads) {
  for (Branch& branch : branches_) {
    const Receiver receiver = [this, &branch](const Message& message) {
      if (message.kind == Kind::done)
        branch.is_done = true;
      else
        receive_(message);
    };
    branch.link.watch(poller, reads ? receiver : nullptr);
    branch.errors.watch(poller);
  }
  poller.at(next_tick_, [this] { tick(); });
}

// Timeouts count ticks and not clock time, so time during which this process is stopped does not count.
void Subtree::tick() {
  next_tick_ = now() + os::second;
  for (Branch& branch : branches_) {
    if (!branch.is_remote) continue;
    const int limit = branch.link.has_banner() ? plan_.node_timeout : plan_.launch_timeout;
    if (branch.link.tick() <= limit || limit == 0) continue;
    branch.timeout_reason =
        fmt::format("no answer for {} s ({})", limit,
                    branch.link.has_banner() ? "WEFT_NODE_TIMEOUT" : "WEFT_LAUNCH_TIMEOUT");
  }
}

void Subtree::check_branches() {
  std::vector<Message> losses;
  branches_.remove_if([&](Branch& branch) {
    if (!branch.is_done && branch.link.is_open() && branch.timeout_reason.empty() &&
        !other_version(branch.link))
      return false;
    const Kind kind = plan_.tolerates_faults && branch.link.has_banner() ? Kind::node_lost : Kind::failed;
    if (!branch.is_done) losses.push_back({kind, branch.first_node, 0, 1, explain_loss(branch)});
    drop(branch);
    return true;
  });
  for (const Message& loss : losses) receive_(loss);
}

std::string Subtree::explain_loss(Branch& branch) {
  const std::string& host = plan_.hosts[branch.first_node];
  if (const auto version = other_version(branch.link))
    return fmt::format("{} runs Weft {:.40}, but this is Weft " WEFT_VERSION
                       "; install the same version at {} on every host",
                       host, *version, plan_.launcher);
  std::string ending = "was cut off";
  if (branch.pid != 0) {
    const int status =
        await_exit(std::exchange(branch.pid, 0), branch.timeout_reason.empty() ? now() + os::second : 0);
    ending = describe_exit(status);
  }
  if (!branch.is_remote) return fmt::format("lost {}: its agent {}", host, ending);
  if (branch.link.has_banner())
    return fmt::format(
        "lost {}: {}{}", host,
        branch.timeout_reason.empty() ? "the connection to its agent closed" : branch.timeout_reason,
        branch.errors.quote());
  return fmt::format(
      "cannot start the job on {}: {}{}\n  Check that `{} {} {} --version` prints Weft " WEFT_VERSION
      " and asks for no password.",
      host, branch.timeout_reason.empty() ? fmt::format("{} {}", plan_.ssh, ending) : branch.timeout_reason,
      quote_lines(branch.link.unread()) + branch.errors.quote(), plan_.ssh, host, plan_.launcher);
}

void Subtree::drop(Branch& branch) {
  lost_any_ = lost_any_ || !branch.is_done;
  if (branch.pid == 0) return;
  if (!branch.link.has_banner()) ::kill(branch.pid, SIGKILL);
  exiting_.push_back(branch.pid);
}

void Subtree::abandon() {
  for (Branch& branch : branches_) drop(branch);
  branches_.clear();
}

void Subtree::abandon_unstarted() {
  for (Branch& branch : branches_) {
    if (branch.link.has_banner()) continue;
    ::kill(branch.pid, SIGKILL);
    lost_any_ = branch.is_done = true;
  }
}

}  // namespace weft::launcher
