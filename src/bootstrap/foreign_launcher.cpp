#include "bootstrap/foreign_launcher.hpp"

#include <sys/ioctl.h>

#include <chrono>
#include <climits>
#include <cstdio>
#include <thread>

#include "base/error.hpp"
#include "base/text.hpp"
#include "bootstrap/key_pair.hpp"
#include "bootstrap/pmi_client.hpp"
#include "os/cpus.hpp"

namespace weft {
namespace {

// Launchers discard unread output when they end a job.
void wait_until_output_is_read() {
  for (int waited = 0; waited < 500; ++waited) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    int out = 0, errors = 0;
    ::ioctl(STDOUT_FILENO, FIONREAD, &out);
    ::ioctl(STDERR_FILENO, FIONREAD, &errors);
    if (out <= 0 && errors <= 0) break;
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
}

std::string secret_key(int node) { return fmt::format("secret{}", node); }

}  // namespace

void ForeignLauncher::join() {
  identity_.host = host_name();
  const auto placement = given_placement();
  identity_.placement = placement ? *placement : agree_on_placement();
  try {
    connect_local_ranks();
  } catch (const Error& error) {
    // srun would leave the other ranks waiting for this one.
    say(error.message());
    abort_explained(1);
  }
}

std::string ForeignLauncher::secret() {
  const int node = identity_.node();
  if (node == identity_.placement.node_of(0)) return node_secret_;
  const auto secret = KeyPair(node_secret_).unseal(require(0, secret_key(node)));
  if (!secret) fail(ErrorClass::other, "the job's secret was changed on its way from rank 0");
  return *secret;
}

// One rank of each node prints its message: the first to bind the socket name `abort_name_`.
void ForeignLauncher::abort(int exit_status, std::string_view message) {
  std::fflush(nullptr);
  const os::Descriptor election_lock = os::bind_local(abort_name_);
  if (election_lock && !message.empty())
    say(message);
  else
    std::this_thread::sleep_for(std::chrono::seconds(2));
  abort_explained(exit_status);
}

void ForeignLauncher::abort_explained(int exit_status) {
  std::fflush(nullptr);
  wait_until_output_is_read();
  request_abort(abort_status(exit_status));
  ::_exit(abort_status(exit_status));
}

std::string ForeignLauncher::require(int owner, std::string_view key) {
  auto value = look_up(owner, key);
  if (!value)
    fail(ErrorClass::other, "the launcher has no '{}' from rank {}; does every rank of the job run on Weft?",
         key, owner);
  return std::move(*value);
}

// Asks about one rank of each node, or about all where the launcher does not list a node's ranks.
Placement ForeignLauncher::find_placement() {
  std::vector<std::string> nodes(identity_.size);
  return Placement::of_hosts(identity_.size, [&](int other) {
    if (!nodes[other].empty()) return nodes[other];
    const std::string value = require(other, "node");
    const std::string_view listed = std::string_view(value).substr(0, value.find(' '));
    std::string name = value.substr(listed.size());
    for (const std::string_view word : split(listed, ','))
      if (const Size peer = parse_integer(word).value_or(-1); peer > other && peer < identity_.size)
        nodes[peer] = name;
    return name;
  });
}

Placement ForeignLauncher::agree_on_placement() {
  const std::string ranks = ranks_on_node();
  const bool is_first = parse_integer(ranks.substr(0, ranks.find(','))) == own_rank();
  publish("node", fmt::format("{} {}", is_first ? ranks : "", node_name()));
  fence();
  if (own_rank() == 0) publish("placement", find_placement().text());
  fence();
  const auto placement = Placement::parse(identity_.size, require(0, "placement"));
  if (!placement) fail(ErrorClass::other, "rank 0 did not say where the ranks run");
  return *placement;
}

// Each node's leader, its first rank, listens for the others and gives them the node's secret. The secret
// of rank 0's node is the job's. Launchers carry published values unencrypted, so rank 0 publishes it
// sealed for each other node, with a public key that the node derives from its own secret.
void ForeignLauncher::connect_local_ranks() {
  const Placement& placement = identity_.placement;
  const int node = identity_.node(), leader = placement.rank_at(node, 0);
  std::optional<NodeListener> listener;
  if (own_rank() == leader) {
    node_secret_ = random_secret();
    listener.emplace("");
    const std::string key = own_rank() == 0 ? "" : pmi::to_hex(KeyPair(node_secret_).public_key());
    const int job = static_cast<int>(random_job_id());
    publish("listener", fmt::format("name={} job={} key={}", listener->name(), job, key));
  }
  fence();
  const pmi::Line first(require(0, "listener"));
  identity_.self.job = static_cast<JobId>(first.number("job", INT_MIN, INT_MAX));
  listener_name_ = (leader == 0 ? first : pmi::Line(require(leader, "listener"))).field("name");
  abort_name_ = listener_name_ + "-abort";
  if (listener)
    accept_local_ranks(*listener, placement.ranks_on(node) - 1);
  else
    connect_to_leader(leader);

  for (int other = 0; own_rank() == 0 && other < placement.node_count(); ++other) {
    if (other == node) continue;
    const pmi::Line address(require(placement.rank_at(other, 0), "listener"));
    publish(secret_key(other), KeyPair::seal(node_secret_, pmi::from_hex(address.field("key"))));
  }
}

// The launcher may have bound each rank, so the node's cores are the union of the ranks' CPU sets.
void ForeignLauncher::accept_local_ranks(NodeListener& listener, int count) {
  os::CpuSet cpus = os::CpuSet::allowed();
  std::vector<os::Descriptor> local_ranks;
  while (std::ssize(local_ranks) < count) {
    if (auto connection = listener.accept(os::Blocking::yes)) {
      cpus |= os::CpuSet::parse(connection->request.field("cpus"));
      local_ranks.push_back(std::move(connection->socket));
    }
  }
  identity_.node_cores = os::usable_cores(cpus);
  memory_ = create_node_memory();
  const auto reply = fmt::format("cmd=accepted cores={} secret={}\n", identity_.node_cores, node_secret_);
  for (const os::Descriptor& socket : local_ranks)
    if (!os::send_with_descriptor(socket.get(), reply, memory_.get()))
      fail_system("cannot share this node's memory with another rank");
}

void ForeignLauncher::connect_to_leader(int leader) {
  const os::Descriptor listener = os::connect_local(listener_name_);
  if (!listener)
    fail(ErrorClass::other,
         "rank {} cannot reach rank {}, which the launcher put on the same node. Under this launcher, a "
         "node's ranks must share a network namespace; under Weft's mpiexec they need not",
         own_rank(), leader);
  pmi::Client client(connect_to_listener(listener.get(), "", "cpus=" + os::CpuSet::allowed().list()));
  const pmi::Line reply = client.receive("accepted");
  identity_.node_cores = reply.number("cores", 1, INT_MAX);
  node_secret_ = reply.field("secret");
  memory_ = client.take_enclosed();
}

}  // namespace weft
